"""A Redis with a replica, reached through an address that moves or through a Sentinel."""

import socket
import threading
from contextlib import ExitStack, suppress

import redis

from hastings_worker.supervision.redis_program import find_redis_server
from tests.support.servers import Process, RedisServer, free_port
from tests.support.waiting import wait_for

HOST = "127.0.0.1"


class MovingAddress:
    """Like a name in the DNS: new connections go to `target`, and old ones stay where they are."""

    def __init__(self, target):
        self.target = target
        self._listener = socket.create_server((HOST, 0))
        self.port = self._listener.getsockname()[1]
        threading.Thread(target=self._accept, daemon=True).start()

    def close(self):
        self._listener.shutdown(socket.SHUT_RDWR)
        self._listener.close()

    def _accept(self):
        with suppress(OSError):
            while True:
                threading.Thread(target=self._serve, args=self._listener.accept()[:1], daemon=True).start()

    def _serve(self, client):
        with suppress(OSError), client, socket.create_connection((HOST, self.target)) as server:
            replies = threading.Thread(target=_relay, args=(server, client), daemon=True)
            replies.start()
            _relay(client, server)
            replies.join()


def _relay(source, sink):
    with suppress(OSError):
        sink.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        while data := source.recv(1 << 20):
            sink.sendall(data)
    with suppress(OSError):
        sink.shutdown(socket.SHUT_RDWR)


class Member(RedisServer):
    def __init__(self, folder, **options):
        self.port = free_port()
        super().__init__(folder, port=self.port, bind=HOST, repl_diskless_sync_delay=0, **options)
        self._alone = self.command

    def start_as_replica(self, primary):
        self.command = [*self._alone, "--replicaof", HOST, str(primary.port)]
        self.start()

    def role(self):
        with suppress(redis.ConnectionError):
            return self.client.info("replication")["role"]


class Pair(ExitStack):
    """Behind an address that moves. `options` are both servers'."""

    def __init__(self, folder, **options):
        super().__init__()
        self.folder = folder
        self.primary, self.replica = (Member(folder / name, **options) for name in ("first", "second"))

    def __enter__(self):
        with ExitStack() as undo:
            undo.push(self)
            self.enter_context(self.primary)
            self.replica.start_as_replica(self.primary)
            self.push(self.replica)
            self.wait_until_replicated()
            self.url = self._publish()
            undo.pop_all()
        return self

    def wait_until_replicated(self):
        # A replica that was just sent a snapshot is sent nothing more until it first reports.
        def confirmed():
            with suppress(redis.ConnectionError):
                self.primary.client.publish("probe", "")
                return self.primary.client.wait(1, 100)

        wait_for(confirmed)

    def switch_over(self):
        """The planned way: the two change places, and the old primary keeps its connections."""
        self._ask_to_switch()
        wait_for(lambda: (self.primary.role(), self.replica.role()) == ("slave", "master"))
        self._swap()
        self.wait_until_replicated()

    def fail_over(self):
        """The primary dies, and comes back as the other's replica."""
        self.primary.kill()
        self._promote()
        self._swap()
        self.replica.start_as_replica(self.primary)
        self.wait_until_replicated()

    def _publish(self):
        self._address = MovingAddress(self.primary.port)
        self.callback(self._address.close)
        return f"redis://{HOST}:{self._address.port}"

    def _ask_to_switch(self):
        self.primary.client.execute_command("FAILOVER")

    def _promote(self):
        self.replica.client.replicaof("NO", "ONE")

    def _swap(self):
        self.primary, self.replica = self.replica, self.primary
        self._point_to(self.primary)

    def _point_to(self, primary):
        self._address.target = primary.port


class WatchedPair(Pair):
    """Behind a Sentinel. The URL first names another, which is down."""

    def begin_switch(self):
        """Gives once the replica is a primary. So is the old one, for some seconds more."""

        def accepted():
            with suppress(redis.ResponseError):
                return self._sentinel.execute_command("SENTINEL", "FAILOVER", "jobs")

        wait_for(accepted)
        wait_for(lambda: self.replica.role() == "master")

    _ask_to_switch = begin_switch

    def _publish(self):
        port, folder = free_port(), self.folder / "sentinel"
        process = Process(folder, [find_redis_server(), "sentinel.conf", "--sentinel"])
        lines = (
            f"bind {HOST}",
            f"port {port}",
            f"sentinel monitor jobs {HOST} {self.primary.port} 1",
            "sentinel down-after-milliseconds jobs 5000",
            "sentinel failover-timeout jobs 5000",
        )
        (folder / "sentinel.conf").write_text("\n".join(lines))
        self.enter_context(process)
        self._sentinel = self.enter_context(redis.Redis.from_url(f"redis://{HOST}:{port}", protocol=2))
        self._point_to(self.primary)
        # Its own pace would make each switch take ten seconds.
        self._sentinel.execute_command("SENTINEL", "DEBUG", "INFO-PERIOD", 200, "PUBLISH-PERIOD", 200)
        return f"redis+sentinel://{HOST}:{free_port()},{HOST}:{port}/jobs"

    def _promote(self):
        wait_for(lambda: self.replica.role() == "master")

    def _point_to(self, primary):
        def agrees():
            with suppress(redis.ConnectionError):
                return self._sentinel.sentinel_masters()["jobs"]["port"] == primary.port

        wait_for(agrees)
