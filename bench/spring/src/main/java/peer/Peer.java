package peer;

import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.nio.charset.StandardCharsets;
import java.util.Arrays;
import java.util.Map;
import java.util.function.ToLongFunction;
import java.util.stream.Collectors;

import org.springframework.batch.core.job.JobExecution;
import org.springframework.batch.core.step.StepExecution;

/** Runs a job for each line of name=value pairs on standard input, and answers in the same form. */
public final class Peer {
    private Peer() {
    }

    /** The arguments are the server's socket, the database and the user. */
    public static void main(String[] args) throws Exception {
        try (Batch batch = new Batch(args[0], args[1], args[2]);
             BufferedReader input = new BufferedReader(new InputStreamReader(System.in, StandardCharsets.UTF_8))) {
            for (String line = input.readLine(); line != null; line = input.readLine()) {
                System.out.println(answer(batch, Arrays.stream(line.split(" "))
                        .map(pair -> pair.split("="))
                        .collect(Collectors.toMap(pair -> pair[0], pair -> pair[1]))));
            }
        }
    }

    private static String answer(Batch batch, Map<String, String> request) throws Exception {
        long start = System.nanoTime();
        JobExecution execution = request.get("job").equals("faulty")
                ? FaultyJob.run(batch, request)
                : new TradeJob(batch, request).run();
        double seconds = (System.nanoTime() - start) / 1e9;

        return "status=" + execution.getStatus() + " seconds=" + seconds
                + " process_skips=" + total(execution, StepExecution::getProcessSkipCount)
                + " write_skips=" + total(execution, StepExecution::getWriteSkipCount);
    }

    private static long total(JobExecution execution, ToLongFunction<StepExecution> counter) {
        return execution.getStepExecutions().stream().mapToLong(counter).sum();
    }
}
