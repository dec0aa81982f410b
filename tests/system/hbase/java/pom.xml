<?xml version="1.0" encoding="UTF-8"?>
<!-- Only names the jars of the test cluster. ../jars.rs copies each profile's jars to the cache. -->
<project xmlns="http://maven.apache.org/POM/4.0.0">
  <modelVersion>4.0.0</modelVersion>
  <groupId>regionwatch</groupId>
  <artifactId>test-cluster</artifactId>
  <version>1</version>
  <packaging>pom</packaging>

  <properties>
    <hbase.version>2.6.4-hadoop3</hbase.version>
    <hbase.old.version>2.2.7</hbase.old.version>
    <hbase.rest.version>2.6.1</hbase.rest.version>
    <hbase.shell.version>2.4.17</hbase.shell.version>
    <hadoop.version>3.4.2</hadoop.version>
    <log4j.version>2.17.2</log4j.version>
  </properties>

  <build>
    <plugins>
      <plugin>
        <artifactId>maven-dependency-plugin</artifactId>
        <version>3.8.1</version>
      </plugin>
    </plugins>
  </build>

  <profiles>
    <profile>
      <id>hbase</id>
      <dependencies>
        <dependency>
          <groupId>org.apache.hbase</groupId>
          <artifactId>hbase-server</artifactId>
          <version>${hbase.version}</version>
          <exclusions>
            <exclusion>
              <groupId>ch.qos.reload4j</groupId>
              <artifactId>*</artifactId>
            </exclusion>
            <exclusion>
              <groupId>org.slf4j</groupId>
              <artifactId>slf4j-reload4j</artifactId>
            </exclusion>
          </exclusions>
        </dependency>
        <!-- The gateway runs on the server's HBase and Hadoop jars. -->
        <dependency>
          <groupId>org.apache.hbase</groupId>
          <artifactId>hbase-rest</artifactId>
          <version>${hbase.rest.version}</version>
          <exclusions>
            <!-- Asks for a range of versions, and the server brings its own JSP engine. -->
            <exclusion>
              <groupId>org.glassfish.web</groupId>
              <artifactId>*</artifactId>
            </exclusion>
            <exclusion>
              <groupId>org.apache.hbase</groupId>
              <artifactId>*</artifactId>
            </exclusion>
            <exclusion>
              <groupId>org.apache.hadoop</groupId>
              <artifactId>*</artifactId>
            </exclusion>
          </exclusions>
        </dependency>
        <!-- HBase's distribution ships these, but its artifacts have them in test scope. -->
        <dependency>
          <groupId>org.apache.logging.log4j</groupId>
          <artifactId>log4j-core</artifactId>
          <version>${log4j.version}</version>
        </dependency>
        <dependency>
          <groupId>org.apache.logging.log4j</groupId>
          <artifactId>log4j-slf4j-impl</artifactId>
          <version>${log4j.version}</version>
        </dependency>
        <dependency>
          <groupId>org.apache.logging.log4j</groupId>
          <artifactId>log4j-1.2-api</artifactId>
          <version>${log4j.version}</version>
        </dependency>
      </dependencies>
    </profile>

    <!-- The lab's older servers. They bring Hadoop 2.8's client and log4j 1. -->
    <profile>
      <id>old-hbase</id>
      <dependencies>
        <dependency>
          <groupId>org.apache.hbase</groupId>
          <artifactId>hbase-server</artifactId>
          <version>${hbase.old.version}</version>
          <exclusions>
            <!-- Asks for a range of versions, and only the HTML pages need it. -->
            <exclusion>
              <groupId>org.glassfish</groupId>
              <artifactId>javax.el</artifactId>
            </exclusion>
          </exclusions>
        </dependency>
      </dependencies>
    </profile>

    <!-- The shell is a client with jars of its own, as on an operator's workstation. -->
    <profile>
      <id>shell</id>
      <dependencies>
        <dependency>
          <groupId>org.apache.hbase</groupId>
          <artifactId>hbase-shell</artifactId>
          <version>${hbase.shell.version}</version>
          <!-- Unused here, and they ask for ranges of versions. -->
          <exclusions>
            <exclusion>
              <groupId>org.glassfish.web</groupId>
              <artifactId>*</artifactId>
            </exclusion>
            <exclusion>
              <groupId>org.apache.hadoop</groupId>
              <artifactId>hadoop-minicluster</artifactId>
            </exclusion>
            <exclusion>
              <groupId>com.nimbusds</groupId>
              <artifactId>*</artifactId>
            </exclusion>
          </exclusions>
        </dependency>
      </dependencies>
    </profile>

    <!-- Apart from HBase's jars, because YARN's containers log through log4j 1. -->
    <profile>
      <id>yarn</id>
      <dependencies>
        <dependency>
          <groupId>org.apache.hadoop</groupId>
          <artifactId>hadoop-minicluster</artifactId>
          <version>${hadoop.version}</version>
        </dependency>
        <dependency>
          <groupId>junit</groupId>
          <artifactId>junit</artifactId>
          <version>4.13.2</version>
        </dependency>
      </dependencies>
    </profile>

    <!-- Only for its balancer's classes. -->
    <profile>
      <id>hbase-1.4</id>
      <dependencies>
        <dependency>
          <groupId>org.apache.hbase</groupId>
          <artifactId>hbase-server</artifactId>
          <version>1.4.14</version>
          <exclusions>
            <exclusion>
              <groupId>jdk.tools</groupId>
              <artifactId>*</artifactId>
            </exclusion>
          </exclusions>
        </dependency>
      </dependencies>
    </profile>

    <!-- Only for its balancer's classes. -->
    <profile>
      <id>hbase-2.4</id>
      <dependencies>
        <dependency>
          <groupId>org.apache.hbase</groupId>
          <artifactId>hbase-server</artifactId>
          <version>2.4.17</version>
          <exclusions>
            <exclusion>
              <groupId>org.glassfish.web</groupId>
              <artifactId>*</artifactId>
            </exclusion>
          </exclusions>
        </dependency>
      </dependencies>
    </profile>
  </profiles>
</project>
