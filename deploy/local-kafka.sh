#!/usr/bin/env bash
# Runs a one-node Apache Kafka on loopback until it is stopped. Needs Java 17 or newer, and Maven the first time.
#
#   deploy/local-kafka.sh [PORT]     9092 by default; the controller takes the next port
#
#   KAFKA_DATA         a folder that keeps the topics between runs (default: a temporary one, removed at exit)
#   KAFKA_PROPERTIES   a file of broker properties that override the ones here
#   KAFKA_HEAP         the most memory for Java's heap (default: 512m)
set -euo pipefail

version=4.1.2
port=${1:-9092}
jars=${XDG_CACHE_HOME:-$HOME/.cache}/groundwire/kafka-$version

fail() { echo "local-kafka.sh: $1" >&2; exit 2; }
[[ $port =~ ^[1-9][0-9]{0,4}$ ]] && ((port < 65535)) || fail "usage: local-kafka.sh [PORT]"
command -v java >/dev/null || fail "needs java (17 or newer) on PATH"
for taken in "$port" $((port + 1)); do
  if (exec 3<>"/dev/tcp/127.0.0.1/$taken") 2>/dev/null; then fail "port $taken is in use"; fi
done

work=$(mktemp -d)
broker=
stop() {
  if [[ -n $broker ]]; then kill "$broker" 2>/dev/null && wait "$broker" || true; fi
  rm -rf "$work"
}
trap stop EXIT
trap 'exit 0' INT TERM

if [[ ! -d $jars ]]; then
  command -v mvn >/dev/null || fail "needs mvn on PATH, to fetch Kafka from Maven Central"
  echo "Fetching Apache Kafka $version into $jars" >&2
  cat >"$work/pom.xml" <<POM
<project>
  <modelVersion>4.0.0</modelVersion>
  <groupId>local</groupId><artifactId>kafka</artifactId><version>1</version>
  <dependencies>
    <dependency><groupId>org.apache.kafka</groupId><artifactId>kafka_2.13</artifactId><version>$version</version></dependency>
    <dependency><groupId>org.slf4j</groupId><artifactId>slf4j-simple</artifactId><version>1.7.36</version></dependency>
  </dependencies>
</project>
POM
  mvn --quiet --batch-mode --file "$work/pom.xml" -DoutputDirectory="$jars.$$" \
    org.apache.maven.plugins:maven-dependency-plugin:3.8.1:copy-dependencies >&2
  mv "$jars.$$" "$jars" # only a whole download gets the final name
fi

data=${KAFKA_DATA:-$work/data}
cat - "${KAFKA_PROPERTIES:-/dev/null}" >"$work/server.properties" <<PROPERTIES
process.roles=broker,controller
node.id=1
controller.quorum.voters=1@127.0.0.1:$((port + 1))
controller.listener.names=CONTROLLER
listeners=PLAINTEXT://127.0.0.1:$port,CONTROLLER://127.0.0.1:$((port + 1))
log.dirs=$data
auto.create.topics.enable=false
group.initial.rebalance.delay.ms=0
offsets.topic.num.partitions=1
offsets.topic.replication.factor=1
transaction.state.log.replication.factor=1
transaction.state.log.min.isr=1
log.cleaner.dedupe.buffer.size=8388608
PROPERTIES

# The quick compiler and the serial collector halve the start-up time on a small machine.
java=(java "-Xmx${KAFKA_HEAP:-512m}" -XX:+UseSerialGC -XX:TieredStopAtLevel=1 -Dorg.slf4j.simpleLogger.defaultLogLevel=error -cp "$jars/*")
if [[ ! -f $data/meta.properties ]]; then
  "${java[@]}" kafka.tools.StorageTool format --cluster-id Z3JvdW5kd2lyZS1sb2NhbA --config "$work/server.properties" >/dev/null
fi
"${java[@]}" kafka.Kafka "$work/server.properties" &
broker=$!
until (exec 3<>"/dev/tcp/127.0.0.1/$port") 2>/dev/null; do
  kill -0 "$broker" 2>/dev/null || fail "the broker stopped while starting"
  sleep 0.2
done
echo "Kafka is listening on 127.0.0.1:$port"
wait "$broker"
