"""For MkDocs: a file outside docs/ that a page links to becomes a page, so one link serves the site and a code host."""

import re
from pathlib import Path

from mkdocs.structure.files import File

ROOT = Path(__file__).parent.parent
FOLDER = "repository"


def _outward_links(page):
    """Matches the way from a page up to docs/, and the path from the repository's root."""
    return re.compile(rf"\]\(((?:\.\./){{{page.count('/')}}})\.\./([^)#]+)")


def _page_for(path):
    return f"{FOLDER}/{path.removesuffix('.md')}.md"


def on_files(files, config):
    pages = files.documentation_pages()
    for path in {path for page in pages for _, path in _outward_links(page.src_uri).findall(page.content_string)}:
        text = (ROOT / path).read_text("utf-8")
        if path.endswith(".md"):
            text = text.replace("](docs/", "](../")
        else:
            text = f"# {path}\n\n```{Path(path).suffix[1:]}\n{text}```\n"
        files.append(File.generated(config, _page_for(path), content=text))
    return files


def on_page_markdown(markdown, page, **_):
    return _outward_links(page.file.src_uri).sub(lambda link: f"]({link[1]}{_page_for(link[2])}", markdown)
