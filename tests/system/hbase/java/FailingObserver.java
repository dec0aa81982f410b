import java.io.IOException;
import java.util.Optional;
import java.util.concurrent.locks.LockSupport;
import org.apache.hadoop.hbase.coprocessor.*;
import org.apache.hadoop.hbase.regionserver.*;
import org.apache.hadoop.hbase.regionserver.compactions.*;

/** A coprocessor that spoils the step which its table's "FAIL_AT" names: flush, compaction or close. */
public class FailingObserver implements RegionCoprocessor, RegionObserver {
  @Override
  public Optional<RegionObserver> getRegionObserver() {
    return Optional.of(this);
  }

  @Override
  public InternalScanner preFlush(ObserverContext<RegionCoprocessorEnvironment> context, Store store,
      InternalScanner scanner, FlushLifeCycleTracker tracker) throws IOException {
    if (failsAt(context, "flush")) throw new IOException("the index of " + store + " is not ready");
    return scanner;
  }

  @Override
  public InternalScanner preCompact(ObserverContext<RegionCoprocessorEnvironment> context, Store store,
      InternalScanner scanner, ScanType type, CompactionLifeCycleTracker tracker, CompactionRequest request)
      throws IOException {
    if (failsAt(context, "compaction")) throw new IOException("no statistics for " + store);
    return scanner;
  }

  @Override
  public void preClose(ObserverContext<RegionCoprocessorEnvironment> context, boolean isAborting) {
    while (failsAt(context, "close")) LockSupport.park();
  }

  private static boolean failsAt(ObserverContext<RegionCoprocessorEnvironment> context, String step) {
    return step.equals(context.getEnvironment().getRegion().getTableDescriptor().getValue("FAIL_AT"));
  }
}
