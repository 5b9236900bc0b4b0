"""What the services say about their models and databases."""

from collections.abc import Iterable

from plmsearch.database.catalogue import Catalogue
from plmsearch.database.database import Database
from plmsearch.model.model import Model
from plmsearch.v1 import common_pb2


def model_info(model: Model) -> common_pb2.ModelInfo:
    return common_pb2.ModelInfo(name=model.name, fingerprint=model.fingerprint, backbone=model.backbone.source)


def share_info(databases: Catalogue) -> common_pb2.ShardAssignment:
    return common_pb2.ShardAssignment(**databases.share._asdict())


def database_infos(databases: Iterable[Database]) -> list[common_pb2.DatabaseInfo]:
    return [
        common_pb2.DatabaseInfo(
            name=db.name,
            revision=db.revision,
            shards=db.shards,
            proteins=len(db),
            residues=db.residue_count,
            model=model_info(db.model),
        )
        for db in databases
    ]
