import io.netty.util.HashedWheelTimer;
import io.netty.util.Timeout;
import java.lang.management.ManagementFactory;
import java.lang.management.ThreadMXBean;
import java.util.ArrayDeque;
import java.util.Arrays;
import java.util.Timer;
import java.util.TimerTask;
import java.util.concurrent.CountDownLatch;
import java.util.concurrent.Future;
import java.util.concurrent.ScheduledThreadPoolExecutor;
import java.util.concurrent.Semaphore;
import java.util.concurrent.TimeUnit;

/** The workloads of timer.rs. */
final class Timers {
  private static final long HOUR = TimeUnit.HOURS.toNanos(1);
  private static final long MILLISECOND = TimeUnit.MILLISECONDS.toNanos(1);

  private Timers() {}

  /** A task that every peer takes as it is, so that none pays for a wrapper. */
  private abstract static class Task extends TimerTask implements io.netty.util.TimerTask {
    @Override
    public void run(Timeout timeout) {
      run();
    }
  }

  /** Sets a timer and returns its handle. */
  private interface Schedule<H> {
    H after(long nanos, Task task);
  }

  /** Cancels a timer and tells whether it was pending. */
  private interface Cancel<H> {
    boolean cancel(H handle);
  }

  private record Peer<H>(Schedule<H> schedule, Cancel<H> cancel, Runnable stop) {}

  /** Millions of pairs a second. */
  static double[] afterAndCancel(String name, int pending, long millis) {
    // Netty's default tick, at which it is fastest.
    return new double[] {pairsRate(start(name, 100), pending, millis)};
  }

  /** Millions of timeouts a second. */
  static double[] timeouts(String name, int pending, long millis) throws InterruptedException {
    return new double[] {timeoutsRate(start(name, 100), pending, millis)};
  }

  /** The p50 and p99 of lateness and the CPU time a timer, all in microseconds. */
  static double[] lateness(String name, int count) throws InterruptedException {
    Peer<?> peer = start(name, 1);
    long[] late = new long[count];
    CountDownLatch finished = new CountDownLatch(count);
    long start = System.nanoTime() + 5 * MILLISECOND;
    for (int i = 0; i < count; i++) {
      int index = i;
      long due = start + i * MILLISECOND;
      Task task =
          new Task() {
            @Override
            public void run() {
              late[index] = System.nanoTime() - due;
              finished.countDown();
            }
          };
      peer.schedule.after(Math.max(0, due - System.nanoTime()), task);
    }
    long cpuBefore = cpuNanos();
    Load.check(finished.await(1, TimeUnit.MINUTES), "each timer must fire");
    double cpu = (cpuNanos() - cpuBefore) / 1e3 / count;
    peer.stop.run();
    return new double[] {Load.percentile(late, 50), Load.percentile(late, 99), cpu};
  }

  private static <H> double pairsRate(Peer<H> peer, int pending, long millis) {
    long random = 1;
    for (int i = 0; i < pending; i++) {
      random = Load.xorshift(random);
      distant(peer, random);
    }
    // Moves the pending timers out of the young generation, as time would.
    System.gc();
    long start = System.nanoTime();
    long pairs = 0;
    while (System.nanoTime() - start < millis * MILLISECOND) {
      for (int i = 0; i < 1024; i++) {
        random = Load.xorshift(random);
        Load.check(peer.cancel.cancel(distant(peer, random)), "a pending timer must cancel");
      }
      pairs += 1024;
    }
    double rate = pairs / Load.secondsSince(start) / 1e6;
    peer.stop.run();
    return rate;
  }

  private static <H> double timeoutsRate(Peer<H> peer, int pending, long millis)
      throws InterruptedException {
    long patience = TimeUnit.SECONDS.toNanos(30);
    ArrayDeque<H> oldestFirst = new ArrayDeque<>(pending);
    for (int i = 0; i < pending; i++) {
      oldestFirst.add(unwanted(peer, i, patience));
    }
    // Moves the pending timers out of the young generation, as time would.
    System.gc();
    Semaphore fired = new Semaphore(0);
    int toFire = 0;
    long start = System.nanoTime();
    while (System.nanoTime() - start < millis * MILLISECOND) {
      for (int i = 0; i < 99; i++) {
        Load.check(peer.cancel.cancel(oldestFirst.remove()), "a pending timer must cancel");
        oldestFirst.add(unwanted(peer, i, patience));
      }
      Task task =
          new Task() {
            @Override
            public void run() {
              fired.release();
            }
          };
      peer.schedule.after(10 * MILLISECOND, task);
      toFire++;
    }
    double rate = 100.0 * toFire / Load.secondsSince(start) / 1e6;
    Load.check(fired.tryAcquire(toFire, 1, TimeUnit.MINUTES), "each short timer must fire");
    peer.stop.run();
    return rate;
  }

  /** Sets a timer that is due in one to two hours. */
  private static <H> H distant(Peer<H> peer, long random) {
    return unwanted(peer, random, HOUR + Math.floorMod(random, HOUR));
  }

  /** Sets a timer that captures 24 bytes, and must be cancelled before it fires. */
  private static <H> H unwanted(Peer<H> peer, long random, long nanos) {
    long second = random + 1;
    long third = random + 2;
    Task task =
        new Task() {
          @Override
          public void run() {
            throw new IllegalStateException("fired early: " + (random + second + third));
          }
        };
    return peer.schedule.after(nanos, task);
  }

  private static Peer<?> start(String name, long tickMillis) {
    return switch (name) {
      case "HashedWheelTimer" -> wheel(tickMillis);
      case "ScheduledThreadPoolExecutor" -> executor();
      case "java.util.Timer" -> timer();
      default -> throw new IllegalArgumentException("no timer " + name);
    };
  }

  private static Peer<Timeout> wheel(long tickMillis) {
    HashedWheelTimer wheel = new HashedWheelTimer(tickMillis, TimeUnit.MILLISECONDS);
    return new Peer<>(
        (nanos, task) -> wheel.newTimeout(task, nanos, TimeUnit.NANOSECONDS),
        Timeout::cancel,
        wheel::stop);
  }

  private static Peer<Future<?>> executor() {
    ScheduledThreadPoolExecutor executor = new ScheduledThreadPoolExecutor(1);
    executor.setRemoveOnCancelPolicy(true);
    return new Peer<>(
        (nanos, task) -> executor.schedule(task, nanos, TimeUnit.NANOSECONDS),
        future -> future.cancel(false),
        executor::shutdownNow);
  }

  /** It counts whole milliseconds, so delays are rounded up. */
  private static Peer<Task> timer() {
    Timer timer = new Timer();
    Schedule<Task> schedule =
        (nanos, task) -> {
          timer.schedule(task, (nanos + MILLISECOND - 1) / MILLISECOND);
          return task;
        };
    return new Peer<>(schedule, Task::cancel, timer::cancel);
  }

  /** Of the application's threads, without the JIT's and the collector's. */
  private static long cpuNanos() {
    ThreadMXBean threads = ManagementFactory.getThreadMXBean();
    return Arrays.stream(threads.getAllThreadIds()).map(threads::getThreadCpuTime).sum();
  }
}
