import com.google.gson.Gson;
import java.io.IOException;
import java.util.*;
import java.util.concurrent.*;
import org.apache.hadoop.hbase.TableName;
import org.apache.hadoop.hbase.client.*;

/** An application that writes and reads each region of a table, and keeps count of how it fares. */
class SteadyLoad {
  private final Map<Thread, Long> waitingSince = new HashMap<>();
  private final Map<String, Integer> errors = new TreeMap<>();
  private long requests;
  private long longestWait;
  private long firstFailure;

  /** One thread a region, so that a region that is away does not spare the others. */
  void start(Connection connection, TableName name, int regions) {
    for (int i = 0; i < regions; i++) {
      int first = (i * Driver.ROWS + regions - 1) / regions;
      new Thread(() -> work(connection, name, first), "load-" + i).start();
    }
  }

  private void work(Connection connection, TableName name, int firstRow) {
    Random random = new Random(firstRow);
    while (true) {
      begin();
      try (Table table = connection.getTableBuilder(name, null).setOperationTimeout(10_000).build()) {
        table.put(Driver.put(Driver.row(firstRow + random.nextInt(200)), "v", 4000));
        table.get(new Get(Driver.row(firstRow + random.nextInt(200))));
      } catch (IOException | RuntimeException e) {
        failed(e);
      }
      end();
      java.util.concurrent.locks.LockSupport.parkNanos(700_000_000);
    }
  }

  private synchronized void begin() {
    requests++;
    waitingSince.put(Thread.currentThread(), System.nanoTime());
  }

  private synchronized void end() {
    longestWait = Math.max(longestWait, System.nanoTime() - waitingSince.remove(Thread.currentThread()));
  }

  synchronized void failed(Throwable error) {
    if (errors.isEmpty()) firstFailure = System.currentTimeMillis();
    while (error.getCause() != null) error = error.getCause();
    errors.merge(error.getClass().getSimpleName(), 1, Integer::sum);
  }

  /** What happened since the last call, as JSON. */
  synchronized String takeSummary() {
    waitingSince.values().forEach(since -> longestWait = Math.max(longestWait, System.nanoTime() - since));
    String summary = new Gson().toJson(
        Map.of("requests", requests, "longest_wait_ms", longestWait / 1_000_000, "errors", errors,
            "first_failure_ms", firstFailure));
    requests = longestWait = firstFailure = 0;
    errors.clear();
    return summary;
  }
}
