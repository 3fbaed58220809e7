import java.util.concurrent.ArrayBlockingQueue;
import java.util.concurrent.BlockingQueue;
import java.util.concurrent.ExecutionException;
import java.util.concurrent.LinkedBlockingQueue;
import java.util.concurrent.atomic.AtomicLong;

/** The workload of queue.rs. Items are small enough to be boxed without allocating. */
final class Queues {
  private static final int VALUES = 64;

  private Queues() {}

  /** The seconds that it takes to pass `count` items. */
  static double[] transfer(String peer, int capacity, int producers, int consumers, long count)
      throws InterruptedException, ExecutionException {
    BlockingQueue<Long> queue =
        switch (peer) {
          case "ArrayBlockingQueue" -> new ArrayBlockingQueue<>(capacity);
          case "LinkedBlockingQueue" -> new LinkedBlockingQueue<>();
          default -> throw new IllegalArgumentException("no queue " + peer);
        };
    AtomicLong sum = new AtomicLong();
    long start =
        Load.together(
            producers + consumers,
            index -> {
              if (index < producers) {
                produce(queue, count / producers);
              } else {
                sum.addAndGet(consume(queue, count / consumers));
              }
            });
    double seconds = Load.secondsSince(start);
    Load.check(sum.get() == count * (VALUES - 1) / 2, "each item must arrive once");
    return new double[] {seconds};
  }

  private static void produce(BlockingQueue<Long> queue, long share) throws InterruptedException {
    for (long item = 0; item < share; item++) {
      queue.put(item % VALUES);
    }
  }

  private static long consume(BlockingQueue<Long> queue, long share) throws InterruptedException {
    long sum = 0;
    for (long item = 0; item < share; item++) {
      sum += queue.take();
    }
    return sum;
  }
}
