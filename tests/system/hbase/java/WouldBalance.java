package org.apache.hadoop.hbase.master.balancer;

import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.lang.reflect.Constructor;
import java.lang.reflect.Field;
import java.lang.reflect.Method;
import java.lang.reflect.Proxy;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.TreeMap;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.hbase.HBaseConfiguration;
import org.apache.hadoop.hbase.HRegionInfo;
import org.apache.hadoop.hbase.ServerName;
import org.apache.hadoop.hbase.TableName;
import org.apache.hadoop.hbase.master.MasterServices;
import org.apache.hadoop.hbase.master.RackManager;
import org.apache.hadoop.hbase.util.Bytes;

/**
 * Prints 1 for each cluster that the real balancer would act on, and 0 for the others. A cluster is a
 * line: its servers apart by ";", each with the tables of its regions. Reflection spans the releases.
 */
public class WouldBalance {
  public static void main(String[] args) throws Exception {
    Configuration conf = HBaseConfiguration.create();
    conf.setBoolean("hbase.master.balancer.uselocality", false);
    StochasticLoadBalancer balancer = balancer(conf);
    Method needsBalance = find("needsBalance");
    Class<?>[] parameters = needsBalance.getParameterTypes();
    Constructor<?> state = parameters[parameters.length - 1]
        .getDeclaredConstructor(Map.class, Map.class, RegionLocationFinder.class, RackManager.class);
    state.setAccessible(true);

    BufferedReader input = new BufferedReader(new InputStreamReader(System.in));
    for (String line; (line = input.readLine()) != null;) {
      Object cluster = state.newInstance(servers(line), new TreeMap<>(), null, new RackManager(conf));
      find("initCosts").invoke(balancer, cluster);
      sumWeights(balancer);
      Object acts = parameters.length == 1 ? needsBalance.invoke(balancer, cluster)
          : needsBalance.invoke(balancer, TableName.valueOf("all"), cluster);
      System.out.print((Boolean) acts ? 1 : 0);
    }
    System.out.flush();
    System.exit(0);
  }

  static StochasticLoadBalancer balancer(Configuration conf) throws Exception {
    StochasticLoadBalancer balancer = new StochasticLoadBalancer();
    if (find("setConf") != null) {
      find("setConf").invoke(balancer, conf);
    }
    balancer.setMasterServices((MasterServices) Proxy.newProxyInstance(MasterServices.class.getClassLoader(),
        new Class<?>[] {MasterServices.class},
        (proxy, method, args) -> method.getName().equals("getConfiguration") ? conf
            : method.getReturnType() == boolean.class ? false : null));
    if (find("setConf") == null) {
      find("loadConf").invoke(balancer, conf);
    }
    return balancer;
  }

  /** 2.4 does this in balanceTable, just before it asks needsBalance. */
  private static void sumWeights(StochasticLoadBalancer balancer) throws Exception {
    for (Field sum : StochasticLoadBalancer.class.getDeclaredFields()) {
      if (sum.getName().equals("sumMultiplier")) {
        Field costs = StochasticLoadBalancer.class.getDeclaredField("costFunctions");
        costs.setAccessible(true);
        float total = 0;
        for (Object cost : (List<?>) costs.get(balancer)) {
          boolean isNeeded = (Boolean) find(cost.getClass(), "isNeeded").invoke(cost);
          total += isNeeded ? (Float) find(cost.getClass(), "getMultiplier").invoke(cost) : 0;
        }
        sum.setAccessible(true);
        sum.set(balancer, total);
      }
    }
  }

  private static Map<ServerName, List<HRegionInfo>> servers(String line) {
    Map<ServerName, List<HRegionInfo>> servers = new TreeMap<>();
    int key = 0;
    for (String tables : line.split(";", -1)) {
      List<HRegionInfo> regions = new ArrayList<>();
      for (String table : tables.isEmpty() ? new String[0] : tables.split(" ")) {
        regions.add(new HRegionInfo(TableName.valueOf("t" + table), Bytes.toBytes(key), Bytes.toBytes(++key)));
      }
      servers.put(ServerName.valueOf("127.1." + servers.size() / 250 + "." + servers.size() % 250, 16020, 1), regions);
    }
    return servers;
  }

  private static Method find(String name) {
    return find(StochasticLoadBalancer.class, name);
  }

  private static Method find(Class<?> type, String name) {
    for (; type != null; type = type.getSuperclass()) {
      for (Method method : type.getDeclaredMethods()) {
        if (method.getName().equals(name)) {
          method.setAccessible(true);
          return method;
        }
      }
    }
    return null;
  }
}
