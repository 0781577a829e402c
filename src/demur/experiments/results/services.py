"""The servers that tests commonly need, and the ports that a text names."""

import re
from pathlib import Path
from typing import NamedTuple


class Service(NamedTuple):
    name: str
    signs: str
    """A pattern for the words by which a failure or a URL names it."""
    port: int
    variables: str
    """A pattern for those that its clients read unasked."""
    unit: str


_SERVICES = (
    Service(
        "PostgreSQL", r"postgres|psycopg|asyncpg|pgsql|\bpsql\b|\bpg(?:x|::|-pool)", 5432, "PG[A-Z]+", "postgresql"
    ),
    Service("MySQL", "mysql|mariadb", 3306, r"MYSQL_\w+", "mysql"),
    Service("Redis", "redis|valkey", 6379, r"REDIS\w+", "redis-server"),
    Service("MongoDB", "mongo", 27017, r"MONGO\w+", "mongod"),
    Service("memcached", "memcache", 11211, r"MEMCACHE\w+", "memcached"),
    Service("RabbitMQ", r"rabbitmq|amqp|\bpika\b", 5672, r"(?:AMQP|RABBITMQ)_\w+", "rabbitmq-server"),
    Service("Elasticsearch", "elasticsearch|opensearch", 9200, r"ELASTIC\w+", "elasticsearch"),
)
PORT_LINES = r"(localhost|127\.0\.0\.1|::1|[Pp]ort|PORT).{0,40}[0-9]{2,5}"
"""For git, which finds the lines that `ports_in` then reads."""
_PORT = r"""(?ix) (?: localhost | 127\.0\.0\.1 | ::1\]? | 0\.0\.0\.0
    | (?<!re)(?<!sup)(?<!ex)(?<!im)port | \.s\.PGSQL\. )
    ["'\])]* (?: \s*(?:[:,=]|\|\||\?\?|or\b|-p\b) | \s )* ["']? (\d{2,5})\b"""
_DATABASE_SOCKET = r"(?:/[\w.-]+)+/(?:\.s\.PGSQL\.\d+|mysqld?\.sock)\b"


def services_in(text: str) -> list[Service]:
    return [service for service in _SERVICES if re.search(service.signs, text, re.IGNORECASE)]


def service_at(port: int) -> Service | None:
    return next((service for service in _SERVICES if service.port == port), None)


def ports_in(text: str) -> list[int]:
    """Those of loopback. A local URL with no port stands for its service's usual one."""
    ports = [int(port) for port in re.findall(_PORT, text)]
    for scheme in re.findall(r"\b([\w+]{1,30})://(?:[^\s/@]*@)?(?:localhost|127\.0\.0\.1|\[::1\])(?![:\w.])", text):
        ports += [service.port for service in services_in(scheme)]
    return [port for port in dict.fromkeys(ports) if 0 < port < 65536]


def sockets_in(text: str) -> list[str]:
    """Only a database's. Another socket, such as Docker's, can be a way out of the sandbox."""
    return list(dict.fromkeys(re.findall(_DATABASE_SOCKET, text)))


def is_listening(port: int) -> bool:
    """By the kernel's tables, so that no service is disturbed. Where there are none, it may be."""
    tables = [table.read_text() for table in Path("/proc/net").glob("tcp*")]
    return not tables or any(re.search(rf":{port:04X} [0:]+ 0A ", table) for table in tables)
