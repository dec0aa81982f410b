import java.io.*;
import java.util.*;
import java.util.concurrent.*;
import org.apache.hadoop.hbase.*;
import org.apache.hadoop.hbase.client.*;
import org.apache.hadoop.hbase.util.Bytes;

/** An HBase client. Reads one command a line, and answers each with "ok RESULT" or "error CAUSE". */
public class Driver {
  static final byte[] FAMILY = Bytes.toBytes("d");
  static final int ROWS = 10_000;

  final Connection connection = ConnectionFactory.createConnection();
  final Admin admin = connection.getAdmin();
  private final List<ResultScanner> scanners = new ArrayList<>();
  private final List<Thread> workers = new ArrayList<>();
  private volatile boolean working;

  Driver() throws IOException {}

  public static void main(String[] unused) throws Exception {
    new Driver().serve();
  }

  void serve() throws IOException {
    BufferedReader input = new BufferedReader(new InputStreamReader(System.in));
    for (String line; (line = input.readLine()) != null; ) {
      try {
        System.out.println("ok " + run(line.split(" ")));
      } catch (Exception e) {
        System.out.println("error " + e.toString().replace('\n', ' '));
      }
    }
    System.exit(0);
  }

  Object run(String[] a) throws Exception {
    switch (a[0]) {
      case "placement": return placement();
      case "create": create(a[1], number(a[2]), Arrays.copyOfRange(a, 3, a.length)); break;
      case "move": move(Arrays.copyOfRange(a, 1, a.length)); break;
      case "balancer-switch": admin.balancerSwitch(Boolean.parseBoolean(a[1]), true); break;
      case "balance": return admin.balance();
      case "stop-master": admin.stopMaster(); break;
      case "split": admin.split(TableName.valueOf(a[1]), Bytes.toBytes(a[2])); break;
      case "merge": admin.mergeRegionsAsync(Bytes.toByteArrays(new String[] {a[1], a[2]}), false).get(); break;
      case "drop": admin.disableTable(TableName.valueOf(a[1])); admin.deleteTable(TableName.valueOf(a[1])); break;
      case "flush": admin.flush(TableName.valueOf(a[1])); break;
      case "fill": fill(a[1]); break;
      case "widen-row": widenRow(a[1], number(a[2])); break;
      case "open-scanners": openScanners(a[1], number(a[2])); break;
      case "resume-scanners": resumeScanners(); break;
      case "write": write(a[1], number(a[2]), number(a[3]), number(a[4])); break;
      case "read": work(a[1], number(a[2]), number(a[3]), t -> t.get(new Get(randomRow()))); break;
      case "read-row": work(a[1], 1, 100, t -> t.get(new Get(Bytes.toBytes(a[2])))); break;
      case "rest": rest(); break;
      default: throw new IllegalArgumentException("no command " + a[0]);
    }
    return "";
  }

  /** Each live server, then the regions that it says it holds: "server=table/encoded;table/encoded". */
  private String placement() throws IOException {
    StringJoiner servers = new StringJoiner(" ");
    for (ServerName server : admin.getRegionServers()) {
      StringJoiner regions = new StringJoiner(";", server + "=", "");
      admin.getRegions(server).forEach(r -> regions.add(r.getTable() + "/" + r.getEncodedName()));
      servers.add(regions.toString());
    }
    return servers.toString();
  }

  private void create(String name, int regions, String[] settings) throws IOException {
    TableDescriptorBuilder table = TableDescriptorBuilder.newBuilder(TableName.valueOf(name));
    ColumnFamilyDescriptorBuilder family = ColumnFamilyDescriptorBuilder.newBuilder(FAMILY);
    for (String setting : settings) {
      String[] pair = setting.split("=");
      if (pair[0].equals("coprocessor")) table.setCoprocessor(pair[1]);
      else if (pair[0].startsWith("d:")) family.setValue(pair[0].substring(2), pair[1]);
      else table.setValue(pair[0], pair[1]);
    }
    table.setColumnFamily(family.build());
    byte[][] splits = new byte[regions - 1][];
    Arrays.setAll(splits, i -> row((i + 1) * ROWS / regions));
    if (regions == 1) admin.createTable(table.build());
    else admin.createTable(table.build(), splits);
  }

  /** Takes pairs of an encoded region and a server. */
  private void move(String[] pairs) throws Exception {
    ExecutorService pool = Executors.newFixedThreadPool(4);
    List<Callable<Void>> moves = new ArrayList<>();
    for (int i = 0; i < pairs.length; i += 2) {
      byte[] region = Bytes.toBytes(pairs[i]);
      ServerName server = ServerName.valueOf(pairs[i + 1]);
      moves.add(() -> { admin.move(region, server); return null; });
    }
    for (Future<Void> move : pool.invokeAll(moves)) move.get();
    pool.shutdown();
  }

  private void fill(String name) throws IOException {
    try (BufferedMutator table = connection.getBufferedMutator(TableName.valueOf(name))) {
      for (int i = 0; i < ROWS; i += 10) table.mutate(put(row(i), "v", 100));
    }
  }

  /** Grows the row "wide" by cells of one megabyte. */
  private void widenRow(String name, int cells) throws IOException {
    try (Table table = connection.getTable(TableName.valueOf(name))) {
      for (int i = 0; i < cells; i++) table.put(put(Bytes.toBytes("wide"), "v" + i, 1 << 20));
    }
  }

  private void openScanners(String name, int count) throws IOException {
    for (int i = 0; i < count; i++) {
      Table table = connection.getTable(TableName.valueOf(name));
      ResultScanner scanner = table.getScanner(new Scan().setCaching(1));
      scanner.next();
      scanners.add(scanner);
    }
  }

  private void resumeScanners() throws IOException {
    for (ResultScanner scanner : scanners) {
      scanner.next();
      scanner.close();
    }
    scanners.clear();
  }

  private void write(String name, int threads, int bytes, int pauseMs) {
    work(name, threads, pauseMs, table -> table.put(put(randomRow(), "v", bytes)));
  }

  private interface Request {
    void send(Table table) throws IOException;
  }

  /** Repeats a request in the background until "rest". */
  private void work(String name, int threads, int pauseMs, Request request) {
    working = true;
    for (int i = 0; i < threads; i++) {
      Thread worker = new Thread(() -> {
        try (Table table = connection.getTable(TableName.valueOf(name))) {
          while (working) {
            request.send(table);
            Thread.sleep(pauseMs);
          }
        } catch (IOException | InterruptedException e) {
          System.err.println("A worker on " + name + " gave up: " + e.getClass().getSimpleName());
        }
      }, "worker-" + workers.size());
      workers.add(worker);
      worker.start();
    }
  }

  private void rest() throws InterruptedException {
    working = false;
    for (Thread worker : workers) worker.join();
    workers.clear();
  }

  static Put put(byte[] row, String column, int bytes) {
    return new Put(row).addColumn(FAMILY, Bytes.toBytes(column), new byte[bytes]);
  }

  private static byte[] randomRow() {
    return row(ThreadLocalRandom.current().nextInt(ROWS));
  }

  static byte[] row(int index) {
    return Bytes.toBytes(String.format("row%04d", index));
  }

  static int number(String text) {
    return Integer.parseInt(text);
  }
}
