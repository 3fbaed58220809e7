import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.concurrent.CyclicBarrier;
import java.util.concurrent.ExecutionException;
import java.util.concurrent.FutureTask;

/** What the workloads share. */
final class Load {
  private Load() {}

  /** One thread's part of a workload. */
  interface Part {
    void run(int index) throws InterruptedException;
  }

  /** Runs the parts at once, each on its own thread, and returns the nanoTime at which they began. */
  static long together(int threads, Part part) throws InterruptedException, ExecutionException {
    CyclicBarrier ready = new CyclicBarrier(threads);
    List<FutureTask<Long>> starts = new ArrayList<>();
    for (int i = 0; i < threads; i++) {
      int index = i;
      FutureTask<Long> task =
          new FutureTask<>(
              () -> {
                ready.await();
                long start = System.nanoTime();
                part.run(index);
                return start;
              });
      starts.add(task);
      new Thread(task).start();
    }
    long first = Long.MAX_VALUE;
    for (FutureTask<Long> start : starts) {
      first = Math.min(first, start.get());
    }
    return first;
  }

  static double secondsSince(long nanoTime) {
    return (System.nanoTime() - nanoTime) / 1e9;
  }

  /** A percentile of samples in nanoseconds, in microseconds. */
  static double percentile(long[] samples, double percent) {
    Arrays.sort(samples);
    return samples[(int) Math.ceil(samples.length * percent / 100) - 1] / 1e3;
  }

  static long xorshift(long seed) {
    long state = seed ^ seed << 13;
    state ^= state >>> 7;
    return state ^ state << 17;
  }

  static void check(boolean holds, String rule) {
    if (!holds) {
      throw new IllegalStateException(rule);
    }
  }
}
