package interop;

import java.io.IOException;
import java.time.Duration;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.ThreadLocalRandom;
import java.util.concurrent.locks.LockSupport;
import java.util.stream.LongStream;
import org.apache.dubbo.config.ReferenceConfig;
import org.apache.dubbo.config.bootstrap.DubboBootstrap;

/**
 * {@code Consumer PORT}: Dubbo's own consumer, for the benchmark. To the line
 * `CALLERS MILLIS loop|paced` it answers with the calls made, the seconds taken, the p99 and the CPU
 * time in seconds, and its process id. `bench/calls/src/consumer.rs` does the same work.
 */
public final class Consumer {
    private Consumer() {}

    public static void main(String[] arguments) throws IOException {
        DubboBootstrap bootstrap = Setup.application("consumer");
        ReferenceConfig<Sample> reference = new ReferenceConfig<>();
        reference.setInterface(Sample.class);
        reference.setUrl("dubbo://" + Setup.HOST + ":" + arguments[0]);
        reference.setScope("remote");
        reference.setRetries(0);
        reference.setTimeout(10_000);
        bootstrap.reference(reference).start();
        Sample sample = reference.get();
        Setup.answer(line -> {
            String[] words = line.split(" ");
            return round(sample, Integer.parseInt(words[0]), Long.parseLong(words[1]), words[2].equals("paced"));
        });
    }

    private static String round(Sample sample, int callers, long millis, boolean paced) {
        Duration cpuBefore = cpu();
        long start = System.nanoTime();
        long end = start + millis * 1_000_000;
        List<CompletableFuture<LongStream>> threads = new ArrayList<>();
        for (int i = 0; i < callers; i++) {
            threads.add(CompletableFuture.supplyAsync(
                    () -> callUntil(sample, end, paced), job -> new Thread(job).start()));
        }
        List<LongStream> parts = threads.stream().map(CompletableFuture::join).toList();
        double seconds = (System.nanoTime() - start) / 1e9;
        double cpu = cpu().minus(cpuBefore).toNanos() / 1e9;
        long[] latencies = parts.stream().flatMapToLong(part -> part).toArray();
        Arrays.sort(latencies);
        double p99 = latencies[(int) (latencies.length * 0.99)] / 1e9;
        return latencies.length + " " + seconds + " " + p99 + " " + cpu + " " + ProcessHandle.current().pid();
    }

    private static Duration cpu() {
        return ProcessHandle.current().info().totalCpuDuration().orElseThrow();
    }

    private static LongStream callUntil(Sample sample, long end, boolean paced) {
        LongStream.Builder latencies = LongStream.builder();
        long after;
        do {
            if (paced) {
                LockSupport.parkNanos(ThreadLocalRandom.current().nextLong(100_000, 2_000_000));
            }
            long before = System.nanoTime();
            if (!(paced ? callUnevenly(sample) : sample.greet("Ada").equals("Hello, Ada"))) {
                throw new IllegalStateException("wrong reply");
            }
            after = System.nanoTime();
            latencies.add(after - before);
        } while (after < end);
        return latencies.build();
    }

    private static boolean callUnevenly(Sample sample) {
        ThreadLocalRandom random = ThreadLocalRandom.current();
        int count = random.nextInt(16, 2048);
        return sample.letters(count, random.nextInt(300)).length() == count;
    }
}
