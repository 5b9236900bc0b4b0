import subprocess
import sys

SEARCH_STORED_QUERIES = """
import sys
from plmsearch.database.database import Database
from plmsearch.hits import SearchOptions
from plmsearch_gateway.wiring import Services

database = Database(sys.argv[1])
with Services(databases=[database]) as services:
    services.workers_with(None)
    result = next(services.pipeline.search_embedded(database.embedded(), database.name, SearchOptions()))
print(result.hits[0].id == result.query.id, "torch" in sys.modules)
"""


def test_a_search_with_stored_queries_never_imports_torch(database):
    output = subprocess.check_output([sys.executable, "-c", SEARCH_STORED_QUERIES, database.folder], text=True)
    assert output.split() == ["True", "False"]
