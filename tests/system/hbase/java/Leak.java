import java.util.*;

/** A Java agent that fills the heap of the JVM that loads it, over about ten seconds. */
public class Leak {
  private static final List<byte[]> KEPT = new LinkedList<>();

  public static void agentmain(String unused) {
    Thread thread = new Thread(Leak::fill, "cache-loader");
    thread.setDaemon(true);
    thread.start();
  }

  private static void fill() {
    int size = (int) (Runtime.getRuntime().maxMemory() / 500);
    while (true) {
      try {
        KEPT.add(new byte[size]);
        Thread.sleep(20);
      } catch (OutOfMemoryError | InterruptedException e) {
        size = Math.max(size / 2, 4096);
      }
    }
  }
}
