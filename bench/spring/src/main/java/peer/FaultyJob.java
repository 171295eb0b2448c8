package peer;

import java.util.Map;

import org.springframework.batch.core.job.JobExecution;
import org.springframework.batch.core.step.Step;
import org.springframework.batch.core.step.builder.StepBuilder;
import org.springframework.batch.core.step.skip.LimitCheckingItemSkipPolicy;
import org.springframework.dao.DataIntegrityViolationException;

/** The oracle's job: each item says how it fails, in the processor here or in the target's trigger. */
final class FaultyJob {
    private record Item(long id, String fault) {
    }

    private FaultyJob() {
    }

    /*
     * Uses the older of Spring Batch 6's two chunk engines.  The newer saves the end of the chunk as its checkpoint
     * while it looks for a bad item, so that a restart after a failure there loses items.
     */
    @SuppressWarnings("removal")
    static JobExecution run(Batch batch, Map<String, String> request) throws Exception {
        int chunkSize = Integer.parseInt(request.get("chunk"));
        Step step = new StepBuilder("faulty", batch.repository).<Item, Item>chunk(chunkSize, batch.transactions)
                .reader(batch.pagingReader("public.input", "id, fault", "true", chunkSize,
                        (row, number) -> new Item(row.getLong(1), row.getString(2))))
                .processor(FaultyJob::process)
                .writer(batch.<Item>batchWriter("INSERT INTO public.output VALUES (?, ?)", (item, insert) -> {
                    insert.setLong(1, item.id());
                    insert.setString(2, item.fault());
                }))
                .faultTolerant()
                .skipPolicy(new LimitCheckingItemSkipPolicy(Integer.parseInt(request.get("skip_limit")),
                        Map.of(ArithmeticException.class, true, DataIntegrityViolationException.class, true)))
                .build();
        return batch.run(step, request.get("instance"));
    }

    private static Item process(Item item) {
        return switch (item.fault()) {
            case "filter" -> null;
            case "bad in processor" -> throw new ArithmeticException("skippable");
            case "fatal in processor" -> throw new IllegalStateException("not skippable");
            default -> item;
        };
    }
}
