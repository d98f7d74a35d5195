"""Searches a folder of documents in parallel steps, and writes a report of the passages that bear on a question.

    longcall serve examples/research.py

RESEARCH_FOLDER  the .md and .txt files to read (default: docs)
"""

import math
import os
import re
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

from mcp.server.mcpserver.exceptions import ToolError

from longcall import TaskServer, Workflow

server = TaskServer("research")

FOLDER = Path(os.environ.get("RESEARCH_FOLDER", Path(__file__).parents[1] / "docs"))
PASSAGES = 5
FILLERS = {"the", "and", "for", "are", "can", "does", "with", "how", "why", "what", "when", "where", "which", "who"}


@dataclass
class Passage:
    document: str
    text: str
    terms: set[str]


def terms_in(text: str) -> set[str]:
    return {word.removesuffix("s") for word in re.findall(r"\w{3,}", text.casefold()) if word not in FILLERS}


def list_documents() -> list[str]:
    files = (path for path in FOLDER.rglob("*") if path.suffix.lower() in (".md", ".txt") and path.is_file())
    return sorted(str(path.relative_to(FOLDER)) for path in files)


def read(document: str, wanted: set[str]) -> list[Passage]:
    paragraphs = re.split(r"\n\s*\n", (FOLDER / document).read_text("utf-8-sig", errors="replace"))
    passages = [Passage(document, " ".join(text.split())[:1000], terms_in(text) & wanted) for text in paragraphs]
    return sorted((each for each in passages if each.terms), key=lambda each: -len(each.terms))[:50]


@server.workflow()
async def research(question: str, flow: Workflow) -> str:
    """Reports the passages of the documents that best match a question."""
    if not (documents := await flow.step("list documents", list_documents)):
        raise ToolError("The server's folder has no .md or .txt files.")
    wanted = terms_in(question)
    found = await flow.map(lambda document: flow.step("read", read, document, wanted, retries=1), documents)

    passages = [passage for each in found for passage in each]
    uses = Counter(term for passage in passages for term in passage.terms)
    weights = {term: math.log(1 + len(passages) / count) for term, count in uses.items()}  # a rare term says more
    passages.sort(key=lambda passage: -math.fsum(weights[term] for term in passage.terms))
    summary = f"{sum(map(bool, found))} of {len(documents)} documents bear on this."
    quotes = [f"## {passage.document}\n\n> {passage.text}" for passage in passages[:PASSAGES]]
    return "\n\n".join([f"# {question}", summary, *quotes])
