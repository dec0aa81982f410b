import java.io.IOException;
import java.util.*;
import java.util.concurrent.*;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.fs.*;
import org.apache.hadoop.hbase.*;
import org.apache.hadoop.hbase.client.*;
import org.apache.hadoop.hbase.io.hfile.*;
import org.apache.hadoop.hbase.replication.*;
import org.apache.hadoop.hbase.tool.BulkLoadHFiles;
import org.apache.hadoop.hdfs.DistributedFileSystem;
import org.apache.hadoop.hdfs.protocol.*;
import org.apache.zookeeper.*;

/** Driver, with the commands that need HDFS. Each gives up after 40 s, as the cluster may be down. */
public class Operator extends Driver {
  private static final TableName ORDERS = TableName.valueOf("orders");
  private static final int REGIONS = 6;
  private static final String GARBAGE = "0123456789abcdef0123456789abcdef";

  private final Configuration conf = connection.getConfiguration();
  private final DistributedFileSystem dfs = (DistributedFileSystem) FileSystem.get(conf);
  private final ExecutorService pool = Executors.newCachedThreadPool();
  private final SteadyLoad load = new SteadyLoad();

  private Operator() throws IOException {}

  public static void main(String[] unused) throws Exception {
    new Operator().serve();
  }

  @Override
  Object run(String[] a) throws Exception {
    Future<Object> answer = pool.submit(() -> perform(a));
    try {
      return answer.get(40, TimeUnit.SECONDS);
    } finally {
      answer.cancel(true);
    }
  }

  private Object perform(String[] a) throws Exception {
    switch (a[0]) {
      case "start-load": startLoad(); break;
      case "load": load.start(connection, TableName.valueOf(a[1]), number(a[2])); break;
      case "requests": return requests();
      case "seen": return load.takeSummary();
      case "meanwhile": meanwhile(Arrays.copyOfRange(a, 1, a.length)); break;
      case "check": check(number(a[1]), number(a[2])); break;
      case "tidy": tidy(); break;
      case "roll-edits": dfs.rollEdits(); break;
      case "roll-wals": for (ServerName s : admin.getRegionServers()) admin.rollWALWriter(s); break;
      case "write-znodes": writeZnodes(); break;
      case "blocks": return blocks(a[1]);
      case "get": try (Table t = table(a[1])) { t.get(new Get(a[2].getBytes())); } break;
      case "scan": try (Table t = table(a[1])) { t.getScanner(FAMILY).forEach(row -> {}); } break;
      case "plant-garbage": writeGarbage(new Path(store(a[1]), GARBAGE)); break;
      case "delete-hfiles": for (FileStatus f : dfs.listStatus(store(a[1]))) dfs.delete(f.getPath(), false); break;
      case "delete": for (FileStatus f : dfs.globStatus(new Path(a[1]))) dfs.delete(f.getPath(), true); break;
      case "delete-znodes": try (ZooKeeper zk = zooKeeper()) { ZKUtil.deleteRecursive(zk, a[1]); } break;
      case "delete-znode-of": deleteZnodeOf(a[1]); break;
      case "lock-znodes": lockZnodes(a[1]); break;
      case "overwrite": for (FileStatus f : dfs.globStatus(new Path(a[1]))) writeGarbage(f.getPath()); break;
      case "recover-leases": for (FileStatus f : dfs.globStatus(new Path(a[1]))) dfs.recoverLease(f.getPath()); break;
      case "delete-from-meta": try (Table t = table("hbase:meta")) { t.delete(new Delete(firstRegion(a[1]).getRegionName())); } break;
      case "add-coprocessor": admin.modifyTable(TableDescriptorBuilder.newBuilder(admin.getDescriptor(TableName.valueOf(a[1]))).setCoprocessor(a[2]).build()); break;
      case "compress": admin.modifyColumnFamily(TableName.valueOf(a[1]), ColumnFamilyDescriptorBuilder.newBuilder(FAMILY).setValue("COMPRESSION", a[2]).build()); break;
      case "reassign": admin.move(firstRegion(a[1]).getEncodedNameAsBytes()); break;
      case "restore": restore(TableName.valueOf(a[1])); break;
      case "reload-settings": admin.updateConfiguration(); break;
      case "blunder": blunder(a[1]); break;
      case "alter": admin.modifyColumnFamily(TableName.valueOf(a[1]), ColumnFamilyDescriptorBuilder.newBuilder(FAMILY).setMaxVersions(number(a[2])).build()); break;
      case "truncate": admin.truncateTable(TableName.valueOf(a[1]), true); break;
      case "disable": admin.disableTable(TableName.valueOf(a[1])); break;
      case "enable": admin.enableTable(TableName.valueOf(a[1])); break;
      case "compact": admin.majorCompact(TableName.valueOf(a[1])); break;
      case "snapshot": admin.snapshot(a[1] + "-" + System.currentTimeMillis(), TableName.valueOf(a[1])); break;
      case "bulk-load": bulkLoad(a[1]); break;
      case "add-peer": admin.addReplicationPeer("dr", ReplicationPeerConfig.newBuilder().setClusterKey(a[1]).build()); break;
      case "shutdown": admin.shutdown(); break;
      default: return super.run(a);
    }
    return "";
  }

  private void startLoad() throws Exception {
    super.run(("create orders " + REGIONS + " SPLIT_ENABLED=false MEMSTORE_FLUSHSIZE=524288 d:REPLICATION_SCOPE=1").split(" "));
    load.start(connection, ORDERS, REGIONS);
  }

  /** What each server's regions have been asked since they opened, in the order of the servers' names. */
  private String requests() throws IOException {
    StringJoiner counts = new StringJoiner(" ");
    for (ServerName server : new TreeSet<>(admin.getRegionServers())) {
      counts.add("" + admin.getRegionMetrics(server).stream().mapToLong(RegionMetrics::getRequestCount).sum());
    }
    return counts.toString();
  }

  /** Does not wait for the command. If it fails, that counts as an error that the client saw. */
  private void meanwhile(String[] command) {
    pool.execute(() -> {
      try {
        run(command);
      } catch (Exception e) {
        load.failed(e);
      }
    });
  }

  /** Throws unless the whole cluster serves, with the load's regions spread evenly. */
  private void check(int workers, int masters) throws Exception {
    ClusterMetrics cluster = admin.getClusterMetrics();
    List<ServerName> servers = new ArrayList<>(new TreeSet<>(cluster.getLiveServerMetrics().keySet()));
    require(servers.size() == workers, "region servers: " + servers);
    require(cluster.getBackupMasterNames().size() == masters - 1, "backups: " + cluster.getBackupMasterNames());
    require(cluster.getRegionStatesInTransition().isEmpty(), "regions are in transition");
    require(dfs.getDataNodeStats(HdfsConstants.DatanodeReportType.LIVE).length == workers, "a DataNode is away");
    List<RegionInfo> regions = admin.getRegions(ORDERS);
    List<String> move = new ArrayList<>(List.of("move"));
    for (int i = 0; i < regions.size(); i++) {
      ServerName home = servers.get(i % workers);
      RegionInfo region = regions.get(i);
      if (!admin.getRegions(home).contains(region)) Collections.addAll(move, region.getEncodedName(), home.toString());
    }
    super.run(move.toArray(String[]::new));
    require(move.size() == 1, "regions were moved");
  }

  private static void require(boolean holds, String otherwise) {
    if (!holds) throw new IllegalStateException(otherwise);
  }

  /** Removes what faults have added to HBase. */
  private void tidy() throws Exception {
    super.run(new String[] {"rest"});
    for (ReplicationPeerDescription peer : admin.listReplicationPeers()) admin.removeReplicationPeer(peer.getPeerId());
    for (FileStatus f : dfs.globStatus(new Path("/hbase/data/default/*/*/d/" + GARBAGE))) dfs.delete(f.getPath(), false);
    for (TableName name : admin.listTableNames()) {
      if (name.equals(ORDERS)) continue;
      if (!admin.isTableDisabled(name)) admin.disableTable(name);
      admin.deleteTable(name);
    }
  }

  /** Requests that are refused through the caller's own fault. */
  private void blunder(String name) {
    byte[] nothing = "nothing".getBytes();
    List<Callable<?>> requests = List.of(
        () -> table(name).get(new Get(row(1)).addFamily(nothing)),
        () -> table(name).getScanner(nothing).next(),
        () -> table("missing").get(new Get(row(1))),
        () -> table(name).incrementColumnValue(row(10), FAMILY, "v".getBytes(), 1),
        () -> table(name).append(new Append(row(1)).addColumn(nothing, nothing, nothing)),
        () -> super.run(new String[] {"create", name, "1"}),
        () -> perform(new String[] {"enable", name}),
        () -> dfs.open(new Path("/user/etl/missing")),
        () -> dfs.create(new Path("/hbase/hbase.id"), false),
        () -> dfs.delete(new Path("/hbase/data"), false));
    for (Callable<?> request : requests) {
      try {
        request.call();
      } catch (Exception e) {
        load.failed(e);
      }
    }
  }

  private ZooKeeper zooKeeper() throws IOException {
    return new ZooKeeper(conf.get("hbase.zookeeper.quorum"), 15_000, event -> {});
  }

  /** HBase alone writes too little to ZooKeeper for its disk to matter. */
  private void writeZnodes() throws Exception {
    try (ZooKeeper zk = zooKeeper()) {
      for (int i = 0; i < 40; i++) {
        zk.create("/lock-", new byte[4096], ZooDefs.Ids.OPEN_ACL_UNSAFE, CreateMode.EPHEMERAL_SEQUENTIAL);
        Thread.sleep(500);
      }
    }
  }

  /** Each replica of the closed files that match: "host/blk_1 host/blk_1". */
  private String blocks(String glob) throws IOException {
    StringJoiner replicas = new StringJoiner(" ");
    for (FileStatus file : dfs.globStatus(new Path(glob))) {
      if (!dfs.isFileClosed(file.getPath())) continue;
      for (LocatedBlock block : dfs.getClient().getLocatedBlocks(file.getPath().toUri().getPath(), 0).getLocatedBlocks()) {
        for (DatanodeInfo node : block.getLocations()) replicas.add(node.getHostName() + "/" + block.getBlock().getBlockName());
      }
    }
    return replicas.toString();
  }

  private void deleteZnodeOf(String host) throws Exception {
    try (ZooKeeper zk = zooKeeper()) {
      for (String server : zk.getChildren("/hbase/rs", false)) {
        if (server.startsWith(host + ".")) zk.delete("/hbase/rs/" + server, -1);
      }
    }
  }

  private void lockZnodes(String root) throws Exception {
    try (ZooKeeper zk = zooKeeper()) {
      zk.addAuthInfo("digest", "audit:audit".getBytes());
      for (String path : ZKUtil.listSubTreeBFS(zk, root)) zk.setACL(path, ZooDefs.Ids.CREATOR_ALL_ACL, -1);
    }
  }

  private void restore(TableName table) throws IOException {
    String snapshot = table + "-" + System.currentTimeMillis();
    admin.snapshot(snapshot, table);
    admin.cloneSnapshot(snapshot, TableName.valueOf(table + "_copy"));
    admin.disableTable(table);
    admin.restoreSnapshot(snapshot);
    admin.enableTable(table);
    admin.deleteSnapshot(snapshot);
  }

  private void writeGarbage(Path path) throws IOException {
    try (FSDataOutputStream out = dfs.create(path)) {
      out.writeBytes("not an HFile\n".repeat(1000));
    }
  }

  private void bulkLoad(String name) throws IOException {
    Path folder = new Path("/user/etl/bulk-" + System.currentTimeMillis());
    try (HFile.Writer writer = HFile.getWriterFactoryNoCache(conf).withPath(dfs, new Path(folder, "d/part-0"))
        .withFileContext(new HFileContextBuilder().build()).create()) {
      writer.append(new KeyValue(row(1), FAMILY, FAMILY, 1L, new byte[100]));
    }
    BulkLoadHFiles.create(conf).bulkLoad(TableName.valueOf(name), folder);
  }

  /** The folder of the HFiles of a table's first region. */
  private Path store(String name) throws IOException {
    return new Path("/hbase/data/default/" + name + "/" + firstRegion(name).getEncodedName() + "/d");
  }

  private RegionInfo firstRegion(String table) throws IOException {
    return admin.getRegions(TableName.valueOf(table)).get(0);
  }

  /** Gives up before a dead server's regions move, so that a request that killed it kills no other. */
  private Table table(String name) {
    return connection.getTableBuilder(TableName.valueOf(name), null).setOperationTimeout(5000).build();
  }
}
