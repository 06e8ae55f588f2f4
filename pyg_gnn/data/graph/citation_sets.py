"""The named citation graphs: their files, checksums and addresses."""

from pathlib import Path

from pyg_gnn.data.graph.planetoid import PARTS
from pyg_gnn.storage.download import NamedSet, fetch

NAMES = ("cora", "citeseer", "pubmed")
LINQS = "https://linqs-data.soe.ucsc.edu/public"
PLANETOID = (
    "https://github.com/kimiyoung/planetoid/raw/af6abf468a772cc055bec88c52e4d6f51b7c37e3/data"
)

# PubMed's files have no entry: no copy has been at hand to take one from.
SHA256 = {
    "cora.content": "b8ebed0fd45e53995abafd1b70cf6a9fcc8f86abc5826d69b97fe6ca46e9c8ee",
    "cora.cites": "ec1a372391b7f0f60a6aff0084e8abd8f19f0faa7e1f2441a41c492042d5945e",
    "citeseer.content": "de4a3ca98626d77193f27af5c976b981a56080e6273c4e1c05764a95d2143ff8",
    "citeseer.cites": "cd9730630eaaa745058c2cd2cce6b9afb79ca71278a479aebec55f4cf5eb7f30",
    "ind.citeseer.allx": "2ac30345d95c9ec933a817ee0bdd6a5f077f8c184a20e696910192d534414668",
    "ind.citeseer.ally": "f704b2d986dde6c2669934de1f3ae5696a6cf9455c0f6b2646a2d135ea0a1c95",
    "ind.citeseer.graph": "d79a4ef9d3e7169aee8946145f6b7306e35bc79bffad26346cfb94e10e9912a7",
    "ind.citeseer.test.index": "2af990671580b6b2df5d158d1038f8292e30c9cd821b5453f399659b25b723d4",
    "ind.citeseer.tx": "539a8906a2da97628d212f2fdd668c109a8b3f0d36574b59e5d3fd5b5303da21",
    "ind.citeseer.ty": "55e5bd1ba1e733a04598753ad1a8d57957f4b8f89e74519f41f4f4938767e4ce",
    "ind.citeseer.x": "d20de19150741e555de0ed037195630fc194114ebc7fd72ced62810148aa22f6",
    "ind.citeseer.y": "8ba87e515d8e3ee3cf52f6d2c5b86aa73f11ecad825a808455209ec26cd54924",
    "ind.cora.allx": "9419ba2f26f5c35243db64aba110e0f35a04851609e0dc5433450676ca6b8543",
    "ind.cora.ally": "2b998f5cc7fedc86e7f97ca2498f47a1ffc1462c29e2d578b23bf3f62b6e7d71",
    "ind.cora.graph": "58f13302f39dde8852dad6fe6d15b89b077b6d7f837626bce671ef80344b383d",
    "ind.cora.test.index": "297ce89af2b51a6a194181c7dbe1796c6a1cf9cd9349a88383b1b1e227867875",
    "ind.cora.tx": "b9afbaa4a400df991f6f02ef677e1e44da55ffc04801fd02f9e673987829226a",
    "ind.cora.ty": "41f5ac76596a1699cc33f53084a2419e92961c42bb75f36fc38e616d348532ad",
    "ind.cora.x": "23cfa55d91c6f624233f5eb7b6e3f141f1bd2b2ae39608a63cf5d084bb27baab",
    "ind.cora.y": "94465c14eb53e04ca262198dcbb2521ee8af60fb3f3d546cd6ca24a511b0e7d1",
}


def is_named(data: object) -> bool:
    return isinstance(data, str) and data.lower() in NAMES


def named_files(name: str, public: bool, root: Path | None) -> list[Path]:
    """The files of one of `NAMES`, downloaded if absent: Planetoid's if `public`, else LINQS's."""
    if public:
        folder, files = "planetoid", [f"ind.{name}.{part}" for part in PARTS]
        addresses = [f"{PLANETOID}/{file}" for file in files]
    elif name == "pubmed":
        folder, addresses = name, [f"{LINQS}/Pubmed-Diabetes.tgz"]
        files = ["Pubmed-Diabetes.NODE.paper.tab", "Pubmed-Diabetes.DIRECTED.cites.tab"]
    else:
        folder, addresses = name, [f"{LINQS}/lbc/{name}.tgz"]
        files = [f"{name}.content", f"{name}.cites"]
    hashes = {file: SHA256.get(file) for file in files}
    home = fetch(NamedSet(folder=folder, files=hashes, mirrors=(tuple(addresses),)), root)
    return [home / file for file in files]
