"""The sample of English Wikipedia that comes with gensim."""

import bz2

SAMPLE = "enwiki-latest-pages-articles1.xml-p000000010p000030302-shortened.bz2"


def sample_path() -> str:
    from gensim.test.utils import datapath

    return datapath(SAMPLE)


def article_text() -> str:
    """The articles without their markup."""
    from gensim.corpora.wikicorpus import extract_pages, filter_wiki

    with bz2.open(sample_path()) as dump:
        return "\n".join(filter_wiki(text) for _, text, _ in extract_pages(dump))
