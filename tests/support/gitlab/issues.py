"""Issues, which are numbered apart from merge requests."""

from tests.support.gitlab.notes import Issuable
from tests.support.gitlab.people import REPORTER


class IssueNumber(int):
    """This tells #1 from !1 when a test hands the number back to the project."""


class Issue(Issuable):
    is_confidential = False

    @property
    def url(self):
        return f"{self.project.url}/-/issues/{self.iid}"

    def is_visible_to(self, who):
        if not self.is_confidential or who == self.author:
            return True
        return self.project.role_of(who) >= REPORTER

    def run_quick_action(self, action):
        if action.name == "confidential":
            self.is_confidential = True
        super().run_quick_action(action)

    def json(self):
        return super().json() | {"confidential": self.is_confidential}
