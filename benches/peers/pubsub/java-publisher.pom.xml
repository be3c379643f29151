<?xml version="1.0" encoding="UTF-8"?>
<!-- Google's Java client for Pub/Sub. -->
<project xmlns="http://maven.apache.org/POM/4.0.0">
  <modelVersion>4.0.0</modelVersion>
  <groupId>braidstream</groupId>
  <artifactId>java-publisher</artifactId>
  <version>0</version>
  <dependencies>
    <dependency>
      <groupId>com.google.cloud</groupId>
      <artifactId>google-cloud-pubsub</artifactId>
      <version>1.160.0</version>
    </dependency>
  </dependencies>
</project>
