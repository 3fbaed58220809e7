import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.nio.charset.StandardCharsets;
import java.util.Arrays;
import java.util.stream.Collectors;

/**
 * Runs one workload on one peer, named by the arguments. Each line of input is a count or a number
 * of milliseconds; the answer is a line of measurements.
 */
public final class Peers {
  private Peers() {}

  /** Answers requests until the input ends. */
  public static void main(String[] args) throws Exception {
    Thread.setDefaultUncaughtExceptionHandler(
        (thread, error) -> {
          error.printStackTrace();
          Runtime.getRuntime().halt(1);
        });
    BufferedReader input =
        new BufferedReader(new InputStreamReader(System.in, StandardCharsets.UTF_8));
    for (String line = input.readLine(); line != null; line = input.readLine()) {
      double[] answer = run(args, Long.parseLong(line));
      System.out.println(
          Arrays.stream(answer).mapToObj(Double::toString).collect(Collectors.joining(" ")));
    }
  }

  private static double[] run(String[] args, long amount) throws Exception {
    String peer = args[1];
    int[] sizes = Arrays.stream(args).skip(2).mapToInt(Integer::parseInt).toArray();
    return switch (args[0]) {
      case "pool" -> Pools.flood(peer, sizes[0], sizes[1], sizes[2], amount);
      case "submit-join" -> Pools.submitAndJoin(peer, sizes[0], amount);
      case "queue" -> Queues.transfer(peer, sizes[0], sizes[1], sizes[2], amount);
      case "after-cancel" -> Timers.afterAndCancel(peer, sizes[0], amount);
      case "timeouts" -> Timers.timeouts(peer, sizes[0], amount);
      case "lateness" -> Timers.lateness(peer, (int) amount);
      default -> throw new IllegalArgumentException("no workload " + args[0]);
    };
  }
}
