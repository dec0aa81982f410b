import java.util.*;

/** A Java agent that fills the heap of the JVM that loads it, in 500 steps of the given ms. */
public class Leak {
  private static final List<byte[]> KEPT = new LinkedList<>();

  public static void agentmain(String stepMs) {
    Thread thread = new Thread(() -> fill(Integer.parseInt(stepMs)), "cache-loader");
    thread.setDaemon(true);
    thread.start();
  }

  private static void fill(int stepMs) {
    int size = (int) (Runtime.getRuntime().maxMemory() / 500);
    while (true) {
      try {
        KEPT.add(new byte[size]);
        Thread.sleep(stepMs);
      } catch (OutOfMemoryError | InterruptedException e) {
        size = Math.max(size / 2, 4096);
      }
    }
  }
}
