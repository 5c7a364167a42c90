<?xml version="1.0" encoding="UTF-8"?>
<!-- The jars of an embedded Apache Drill. kiri_bench/drill.py copies them into the data folder. -->
<project xmlns="http://maven.apache.org/POM/4.0.0">
  <modelVersion>4.0.0</modelVersion>
  <groupId>kiri</groupId>
  <artifactId>bench-drill</artifactId>
  <version>1</version>
  <packaging>pom</packaging>
  <!-- Drill runs only with the versions of its libraries that it was built with. -->
  <dependencyManagement>
    <dependencies>
      <dependency>
        <groupId>org.apache.drill</groupId>
        <artifactId>drill-root</artifactId>
        <version>1.22.0</version>
        <type>pom</type>
        <scope>import</scope>
      </dependency>
    </dependencies>
  </dependencyManagement>
  <dependencies>
    <dependency>
      <groupId>org.apache.drill.exec</groupId>
      <artifactId>drill-jdbc</artifactId>
      <version>1.22.0</version>
      <exclusions>
        <!-- Its classifier needs a build extension, and nothing here uses TLS. -->
        <exclusion>
          <groupId>io.netty</groupId>
          <artifactId>netty-tcnative</artifactId>
        </exclusion>
      </exclusions>
    </dependency>
  </dependencies>
</project>
