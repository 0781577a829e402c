"""The dependencies and repositories that are read from a Gradle build without running it."""

import pytest

from demur.stacks.jvm.gradle import coordinates_in, repositories_in

CATALOG = """[versions]
tax = "1.2"
[libraries]
a = {module = "shop:a", version.ref = "tax"}
b = {group = "shop", name = "b", version = "2"}
c = "shop:c:3"
[plugins]
d = {id = "shop.d", version.ref = "tax"}
"""


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        ({"build.gradle": "api project(':tax'); api 'shop:a:1.2'; api 'shop:b'"}, "shop:a:1.2 shop:b"),
        ({"build.gradle": "api group: 'shop', name: 'a', version: '1.2'"}, "shop:a:1.2"),
        ({"build.gradle.kts": 'val tax = "1.2"\napi("shop:a:$tax")\napi("shop:b:$unknown")'}, "shop:a:1.2"),
        ({"build.gradle": 'api "shop:a:${project.tax}"', "gradle.properties": "tax=1.2\n"}, "shop:a:1.2"),
        ({"build.gradle.kts": 'plugins { id("shop.d") version "4" }'}, "shop.d:shop.d.gradle.plugin:4"),
        ({"gradle/libs.versions.toml": CATALOG}, "shop.d:shop.d.gradle.plugin:1.2 shop:a:1.2 shop:b:2 shop:c:3"),
    ],
)
def test_coordinates(files, expected):
    assert coordinates_in(files) == expected.split()


def test_a_repository_to_publish_to_is_none_to_download_from():
    script = """repositories { maven { url = uri("https://a.example/m2") }; maven("https://b.example") }
publishing {
    repositories { maven { url 'https://c.example' } }
}"""
    assert repositories_in({"build.gradle": script}) == ["https://a.example/m2", "https://b.example"]
