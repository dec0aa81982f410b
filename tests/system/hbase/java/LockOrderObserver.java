import java.util.*;
import java.util.concurrent.Phaser;
import org.apache.hadoop.hbase.Cell;
import org.apache.hadoop.hbase.client.Get;
import org.apache.hadoop.hbase.coprocessor.*;
import org.apache.hadoop.hbase.util.Bytes;

/** A coprocessor with a classic bug: the rows "left" and "right" take two locks in opposite orders. */
public class LockOrderObserver implements RegionCoprocessor, RegionObserver {
  private static final class Index {}

  private static final class Cache {}

  private static final Index INDEX = new Index();
  private static final Cache CACHE = new Cache();
  private static final Phaser BOTH_HOLD_ONE = new Phaser(2);

  @Override
  public Optional<RegionObserver> getRegionObserver() {
    return Optional.of(this);
  }

  @Override
  public void preGetOp(ObserverContext<RegionCoprocessorEnvironment> context, Get get, List<Cell> result) {
    switch (Bytes.toString(get.getRow())) {
      case "left": lockBoth(INDEX, CACHE); break;
      case "right": lockBoth(CACHE, INDEX); break;
      default: synchronized (INDEX) {}
    }
  }

  private static void lockBoth(Object first, Object second) {
    synchronized (first) {
      BOTH_HOLD_ONE.arriveAndAwaitAdvance();
      synchronized (second) {}
    }
  }
}
