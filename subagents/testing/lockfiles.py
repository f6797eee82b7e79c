"""The files that say what a project installs."""

import re

# Manifests count too: they are all that a project with no lockfile has. So do the files that
# choose a toolchain's version, or set up a package manager.
_DECIDES_INSTALL = re.compile(
    r"(?:^|/)(?:[^/]*[.-]lock(?:b|file|\.\w+)?|(?:[^/]*requirements|constraints).*\.(?:txt|in)"
    r"|go\.(?:mod|sum|work)|package\.json|npm-shrinkwrap\.json|pyproject\.toml|setup\.(?:py|cfg)"
    r"|Cargo\.toml|Gemfile|Pipfile|composer\.json|pom\.xml|environment\.ya?ml"
    r"|[^/]*\.(?:gradle(?:\.kts)?|csproj|gemspec|versions\.toml)|gradle(?:-wrapper)?\.properties"
    r"|\.(?:python|node|ruby)-version|\.tool-versions|\.?mise\.toml|rust-toolchain(?:\.toml)?"
    r"|patches/[^/]*\.patch|schema\.prisma"
    r"|\.npmrc|\.yarnrc(?:\.yml)?|pnpm-workspace\.yaml|(?:uv|poetry)\.toml|\.cargo/config\.toml)$"
)


def decides_install(path: str) -> bool:
    """Return whether `path` is a lockfile or a manifest, which bears on what `setup` installs."""
    return bool(_DECIDES_INSTALL.search(path))
