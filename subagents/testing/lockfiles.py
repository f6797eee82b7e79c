"""The files that say what a project installs, and the commands that usually go with them."""

import re

# Each lockfile has its usual `setup` and `test`. The first that a repository has is suggested.
USUAL_COMMANDS = {
    "uv.lock": ("uv sync --frozen", "uv run --frozen pytest"),
    "poetry.lock": ("poetry install", "poetry run pytest"),
    "pdm.lock": ("pdm sync", "pdm run pytest"),
    "Pipfile.lock": ("pipenv sync --dev", "pipenv run pytest"),
    "pnpm-lock.yaml": ("pnpm install --frozen-lockfile", "pnpm test"),
    "yarn.lock": ("yarn install --frozen-lockfile", "yarn test"),
    "bun.lock": ("bun install --frozen-lockfile", "bun test"),
    "package-lock.json": ("npm ci", "npm test"),
    "Cargo.lock": ("cargo fetch --locked", "cargo test"),
    "go.sum": ("go mod download", "go test ./..."),
    "Gemfile.lock": ("bundle config set path vendor/bundle && bundle install", "bundle exec rake"),
    "composer.lock": ("composer install", "vendor/bin/phpunit"),
    "requirements.txt": (
        "python3 -m venv .venv && .venv/bin/pip install -r requirements.txt",
        ".venv/bin/python -m pytest",
    ),
}
# Manifests count too: they are all that a project with no lockfile has.
_DECIDES_INSTALL = re.compile(
    r"(?:^|/)(?:[^/]*[.-]lock(?:b|file|\.\w+)?|(?:[^/]*requirements|constraints).*\.(?:txt|in)"
    r"|go\.(?:mod|sum)|package\.json|npm-shrinkwrap\.json|pyproject\.toml|setup\.(?:py|cfg)"
    r"|\.npmrc"
    r"|Cargo\.toml|Gemfile|Pipfile|composer\.json|pom\.xml|[^/]*\.(?:gradle(?:\.kts)?|csproj))$"
)


def decides_install(path: str) -> bool:
    """Return whether `path` is a lockfile or a manifest, which bears on what `setup` installs."""
    return bool(_DECIDES_INSTALL.search(path))
