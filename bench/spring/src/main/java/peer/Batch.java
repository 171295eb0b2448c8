package peer;

import java.util.Map;

import com.zaxxer.hikari.HikariDataSource;
import org.springframework.batch.core.configuration.support.MapJobRegistry;
import org.springframework.batch.core.job.JobExecution;
import org.springframework.batch.core.job.builder.JobBuilder;
import org.springframework.batch.core.job.parameters.JobParametersBuilder;
import org.springframework.batch.core.launch.support.TaskExecutorJobOperator;
import org.springframework.batch.core.repository.JobRepository;
import org.springframework.batch.core.repository.support.JdbcJobRepositoryFactoryBean;
import org.springframework.batch.core.step.Step;
import org.springframework.batch.infrastructure.item.database.ItemPreparedStatementSetter;
import org.springframework.batch.infrastructure.item.database.JdbcBatchItemWriter;
import org.springframework.batch.infrastructure.item.database.JdbcPagingItemReader;
import org.springframework.batch.infrastructure.item.database.Order;
import org.springframework.batch.infrastructure.item.database.builder.JdbcBatchItemWriterBuilder;
import org.springframework.batch.infrastructure.item.database.builder.JdbcPagingItemReaderBuilder;
import org.springframework.core.io.ClassPathResource;
import org.springframework.jdbc.core.RowMapper;
import org.springframework.jdbc.datasource.init.ResourceDatabasePopulator;
import org.springframework.jdbc.support.JdbcTransactionManager;

/** The connection pool, the JDBC job repository, and the parts that the jobs share. */
final class Batch implements AutoCloseable {
    final HikariDataSource pool = new HikariDataSource();
    final JdbcTransactionManager transactions;
    final JobRepository repository;
    private final TaskExecutorJobOperator operator = new TaskExecutorJobOperator();

    Batch(String socket, String database, String user) throws Exception {
        pool.setJdbcUrl("jdbc:postgresql:" + database);
        pool.setUsername(user);
        pool.setMaximumPoolSize(6);
        pool.addDataSourceProperty("socketFactory", "org.newsclub.net.unix.AFUNIXSocketFactory$FactoryArg");
        pool.addDataSourceProperty("socketFactoryArg", socket);
        pool.addDataSourceProperty("sslmode", "disable");
        pool.addDataSourceProperty("currentSchema", "spring");
        pool.addDataSourceProperty("reWriteBatchedInserts", "true");
        pool.addDataSourceProperty("prepareThreshold", "1");
        // As safe as in pg_stride: the checkpoint is in the chunk's transaction.
        pool.addDataSourceProperty("options", "-c synchronous_commit=off");
        transactions = new JdbcTransactionManager(pool);

        new ResourceDatabasePopulator(new ClassPathResource("org/springframework/batch/core/schema-postgresql.sql"))
                .execute(pool);
        JdbcJobRepositoryFactoryBean factory = new JdbcJobRepositoryFactoryBean();
        factory.setDataSource(pool);
        factory.setTransactionManager(transactions);
        factory.afterPropertiesSet();
        repository = factory.getObject();

        operator.setJobRepository(repository);
        operator.setJobRegistry(new MapJobRegistry());
        operator.afterPropertiesSet();
    }

    /** Runs a job of one step to its end; an instance that failed before is restarted. */
    JobExecution run(Step step, String instance) throws Exception {
        return operator.start(new JobBuilder(step.getName(), repository).start(step).build(),
                new JobParametersBuilder().addString("instance", instance).toJobParameters());
    }

    <T> JdbcPagingItemReader<T> pagingReader(String table, String columns, String condition, int pageSize,
            RowMapper<T> mapper) throws Exception {
        JdbcPagingItemReader<T> reader = new JdbcPagingItemReaderBuilder<T>().name("reader").dataSource(pool)
                .selectClause(columns).fromClause(table).whereClause(condition).sortKeys(Map.of("id", Order.ASCENDING))
                .pageSize(pageSize).rowMapper(mapper).build();
        reader.afterPropertiesSet();
        return reader;
    }

    /** A rewritten batch reports no row counts, so there are none to assert. */
    <T> JdbcBatchItemWriter<T> batchWriter(String sql, ItemPreparedStatementSetter<T> setter) {
        JdbcBatchItemWriter<T> writer = new JdbcBatchItemWriterBuilder<T>().dataSource(pool).sql(sql)
                .itemPreparedStatementSetter(setter).assertUpdates(false).build();
        writer.afterPropertiesSet();
        return writer;
    }

    @Override
    public void close() {
        pool.close();
    }
}
