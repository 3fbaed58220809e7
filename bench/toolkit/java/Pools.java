import java.util.concurrent.ExecutionException;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.atomic.AtomicLongArray;
import java.util.concurrent.locks.LockSupport;
import java.util.stream.LongStream;

/** The workloads of pool.rs. */
final class Pools {
  private static final int COUNTERS = 256;
  private static final int LONGS_APART = 16;

  /** Finished tasks, on a cache line for each thread. A pool's threads have neighbouring ids. */
  private static final AtomicLongArray TALLY = new AtomicLongArray(COUNTERS * LONGS_APART);

  private Pools() {}

  /** The seconds from the first submission until the last task has run. */
  static double[] flood(String peer, int workers, int submitters, int steps, long count)
      throws InterruptedException, ExecutionException {
    ExecutorService pool = started(peer, workers);
    Runnable task = steps == 0 ? () -> count(1) : () -> count(compute(steps) == 0 ? 0 : 1);
    long expected = total() + count;
    long start =
        Load.together(
            submitters,
            index -> {
              for (long left = count / submitters; left > 0; left--) {
                pool.execute(task);
              }
            });
    awaitTotal(expected);
    double seconds = Load.secondsSince(start);
    stop(pool);
    return new double[] {seconds};
  }

  /** The p50 and p99 of a round trip, in microseconds. */
  static double[] submitAndJoin(String peer, int workers, long millis)
      throws InterruptedException, ExecutionException {
    ExecutorService pool = started(peer, workers);
    LongStream.Builder trips = LongStream.builder();
    long end = System.nanoTime() + TimeUnit.MILLISECONDS.toNanos(millis);
    do {
      long start = System.nanoTime();
      Load.check(pool.submit(() -> start).get() == start, "a task must return its result");
      trips.add(System.nanoTime() - start);
    } while (System.nanoTime() < end);
    stop(pool);
    long[] samples = trips.build().toArray();
    return new double[] {Load.percentile(samples, 50), Load.percentile(samples, 99)};
  }

  private static ExecutorService started(String peer, int workers) {
    ExecutorService pool =
        switch (peer) {
          case "ThreadPoolExecutor" -> Executors.newFixedThreadPool(workers);
          case "ForkJoinPool" -> Executors.newWorkStealingPool(workers);
          default -> throw new IllegalArgumentException("no pool " + peer);
        };
    long expected = total() + 256;
    for (int i = 0; i < 256; i++) {
      pool.execute(() -> count(1));
    }
    awaitTotal(expected);
    return pool;
  }

  private static void stop(ExecutorService pool) throws InterruptedException {
    pool.shutdown();
    Load.check(pool.awaitTermination(1, TimeUnit.MINUTES), "the pool must end");
  }

  /** Never 0, which the JIT cannot know. */
  private static long compute(int steps) {
    long state = steps;
    for (int step = 0; step < steps; step++) {
      state = Load.xorshift(state);
    }
    return state;
  }

  private static void count(int tasks) {
    int own = (int) (Thread.currentThread().getId() & (COUNTERS - 1)) * LONGS_APART;
    TALLY.setOpaque(own, TALLY.getPlain(own) + tasks);
  }

  private static long total() {
    long total = 0;
    for (int counter = 0; counter < COUNTERS; counter++) {
      total += TALLY.get(counter * LONGS_APART);
    }
    return total;
  }

  private static void awaitTotal(long expected) {
    long start = System.nanoTime();
    while (total() < expected && Load.secondsSince(start) < 60) {
      LockSupport.parkNanos(200_000);
    }
    Load.check(total() == expected, "each task must run once");
  }
}
