"""What a path says about its file."""

import posixpath
import re


def _any_of(patterns: str) -> re.Pattern[str]:
    return re.compile("|".join(patterns.split()), re.IGNORECASE)


_CI = _any_of(r"""^\.github/(workflows|actions)/ ^\.(circleci|buildkite|ci|woodpecker)/ (^|/)Jenkinsfile
    (^|/)(\.gitlab-ci|\.travis|\.drone|azure-pipelines|bitbucket-pipelines|\.?appveyor)\.ya?ml$""")
_SENSITIVE_WORDS = {
    "authentication": "auth authn authenticate authentication authenticator login logout oauth oidc sso saml jwt",
    "authorisation": "authz authorize authorise authorization authorisation permission rbac acl iam",
    "payments": "payment payout billing refund stripe paypal",
    "secrets": "secret credential password passwd vault keychain keystore",
    "cryptography": "crypto cryptography cipher encrypt encryption decrypt tls ssl hmac",
    "a public API definition": "openapi swagger asyncapi proto graphql gql thrift",
    "a migration": "migration migrate alembic flyway liquibase",
    "infrastructure": """terraform tf tfvars bicep pulumi k8s kubernetes helm ansible cloudformation infra
        infrastructure deploy deployment docker dockerfile containerfile""",
}
_AREA_OF_WORD = {word: area for area, words in _SENSITIVE_WORDS.items() for word in words.split()}
_SETTINGS = _any_of(r"""^demur\.toml$ ^\.demur/providers/ (^|/)\.claude/settings[^/]*\.json$ (^|/)\.(codex|gemini)/
    (^|/)\.mcp\.json$""")
_PRIVATE_NAMES = {
    *("id_rsa", "id_dsa", "id_ecdsa", "id_ed25519", ".netrc", ".pgpass", ".pypirc", ".htpasswd", ".git-credentials"),
    *(".dev.vars", "credentials.json", ".credentials.json", "secrets.json", "secrets.toml", "service-account.json"),
}
_PRIVATE_STARTS = (".env.", ".env-", ".env_", ".envrc", "id_rsa_", "id_ed25519_")
_PRIVATE_ENDS = (".env", ".pem", ".key", ".p8", ".p12", ".pfx", ".ppk", ".jks", ".keystore", ".tfvars", ".tfstate")
_PUBLIC_WORDS = {"example", "sample", "template", "tmpl", "tpl", "dist", "defaults", "schema", "pub", "ts", "md"}
_INSTRUCTIONS = _any_of(r"(^|/)(CLAUDE|AGENTS|GEMINI|SKILL)(\.\w+)?\.md$ (^|/)\.(claude|agents|cursor)/")
_PAPERWORK = _any_of(r"""^engagement/(validation-outputs|executor-reports|tasks|traces|screens)/.*\.(md|json|png)$
    ^engagement/(criteria|plan|handoff|(acceptance|validation)-log|human-directive|consilium-summary|scope-sync)\.md$
    ^engagement/iteration$""")


def is_within(path: str, folder: str) -> bool:
    return folder == "." or path == folder or path.startswith(f"{folder}/")


def folders_above(folder: str) -> list[str]:
    """The folder itself first, and the root, which is ".", last."""
    parts = [] if folder == "." else folder.split("/")
    return [*("/".join(parts[:end]) for end in range(len(parts), 0, -1)), "."]


def extension_of(path: str) -> str:
    return posixpath.splitext(path)[1][1:].lower()


def words_of(text: str) -> list[str]:
    """Whole words in lower case, split on separators and camel case."""
    return [word.lower() for word in re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|\d+|[^\W\d_A-Za-z]+", text)]


def sensitive_area(path: str) -> str | None:
    """The reason, if there is one, why a mistake in this file costs more than most."""
    if is_ci(path):
        return "CI"
    words = words_of(path) + re.findall(r"[a-z0-9]+", path.lower())
    areas = (_AREA_OF_WORD.get(word) or _AREA_OF_WORD.get(word.removesuffix("s")) for word in words)
    return next(filter(None, areas), None)


def is_paperwork(path: str) -> bool:
    """Whether it is one of an engagement's documents about the work, and no part of the work itself."""
    return bool(_PAPERWORK.search(path))


def is_picture(path: str) -> bool:
    """Whether it is a picture in a format that models can see."""
    return extension_of(path) in ("png", "jpg", "jpeg", "gif", "webp")


def is_ci(path: str) -> bool:
    return bool(_CI.search(path))


def is_settings(path: str) -> bool:
    """Whether it is demur's policy, or an agent's settings, hooks or servers."""
    return bool(_SETTINGS.search(path))


def is_private(path: str) -> bool:
    """Whether its name says that it holds someone's own settings or keys, and is no example of them."""
    name = posixpath.basename(path).lower()
    is_named = name in _PRIVATE_NAMES or name.startswith(_PRIVATE_STARTS) or name.endswith(_PRIVATE_ENDS)
    return is_named and _PUBLIC_WORDS.isdisjoint(re.split("[-._]", name))


def is_instructions(path: str) -> bool:
    return bool(_INSTRUCTIONS.search(path))


def stays_inside(path: str) -> bool:
    """Whether a path that someone else chose names a file within the tree, in its plain spelling."""
    return "\0" not in path and not {"", ".", "..", ".git"} & set(path.lower().split("/"))
