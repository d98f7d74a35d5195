"""Who is looking, and what they may do. Every rule of access is here."""

import getpass
from dataclasses import dataclass

from longcall.core.accounts import account
from longcall.core.journal import Caller
from longcall.core.questions import mode_of
from longcall.core.task import Question, Task


@dataclass(frozen=True, kw_only=True)
class Viewer:
    name: str
    account: str
    subject: str | None = None
    email: str | None = None
    groups: frozenset[str] = frozenset()
    is_operator: bool = False
    holds_key: bool = False
    """Whether they proved to have the server's key, with which they could change the store anyway."""

    @classmethod
    def key_holder(cls, name: str) -> "Viewer":
        return cls(name=name, account=f"operator:{name}", is_operator=True, holds_key=True)

    @property
    def owner_names(self) -> tuple[str, ...]:
        """What a task of theirs has as its owner. A token verifier need not pass on the issuer."""
        return ("",) if self.holds_key else (self.account, account(None, self.subject, None))

    def owns(self, task: Task) -> bool:
        return task.owner in self.owner_names

    def may_see(self, task: Task) -> bool:
        return self.is_operator or self.owns(task)

    def is_asked(self, task: Task, question: Question) -> bool:
        """Whether the question belongs in their inbox. A group's also needs `made_request` to be false."""
        if not mode_of(question.request):
            return False
        if question.audience:
            return self.holds_key or question.audience in self.groups
        return self.owns(task) or (self.holds_key and not question.page)

    def made_request(self, task: Task, caller: Caller) -> bool:
        """Errs towards yes: a provider may know one person by two subjects, or spell its issuer in two ways."""
        if self.holds_key:
            return False
        emails = {str(each).casefold() for each in (caller.subject, caller.claims.get("email")) if each}
        return self.owns(task) or self.subject == caller.subject or (self.email or "").casefold() in emails

    def may_answer(self, task: Task, question: Question, caller: Caller) -> bool:
        return self.is_asked(task, question) and not (question.audience and self.made_request(task, caller))


def local_user() -> str:
    try:
        return getpass.getuser()
    except (KeyError, OSError):  # a container's user may have no name
        return "operator"
