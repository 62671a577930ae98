"""Wraps a built `bootstrap` in the zips that Lambda and the CloudFormation registry take.

The zips depend on the contents of the binary and the schema alone. An unchanged build therefore
keeps its S3 key, and `make deploy` registers no new version of the type.
"""

import argparse
import io
import json
import stat
import zipfile
from pathlib import Path

SCHEMA = Path(__file__).resolve().parent.parent / "schema" / "delta-ecs-service.json"
EARLIEST_ZIP_TIME = (1980, 1, 1, 0, 0, 0)
UNIX = 3


def archive(files: dict[str, bytes], mode: int) -> bytes:
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as zipped:
        for name, content in sorted(files.items()):
            entry = zipfile.ZipInfo(name, EARLIEST_ZIP_TIME)
            entry.create_system = UNIX
            entry.external_attr = (stat.S_IFREG | mode) << 16
            zipped.writestr(entry, content, zipfile.ZIP_DEFLATED)
    return buffer.getvalue()


def registry_package(handler_zip: bytes, runtime: str) -> bytes:
    schema = SCHEMA.read_bytes()
    config = {
        "artifact_type": "RESOURCE",
        "typeName": json.loads(schema)["typeName"],
        "language": "rust",
        "runtime": runtime,
        "entrypoint": "bootstrap",
        "testEntrypoint": "bootstrap",
        # Without this the registry would speak protocol 1.0.0.
        "settings": {"protocolVersion": "2.0.0"},
    }
    files = {".rpdk-config": json.dumps(config, indent=2).encode(), "schema.json": schema, "handler.zip": handler_zip}
    return archive(files, 0o644)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("binary", type=Path, help="the handler, built for Lambda")
    parser.add_argument("output", type=Path, help="the folder for both zips")
    parser.add_argument("--registry-runtime", choices=["provided.al2023", "provided.al2"], default="provided.al2023")
    arguments = parser.parse_args()

    try:
        handler_zip = archive({"bootstrap": arguments.binary.read_bytes()}, 0o755)
        registry_zip = registry_package(handler_zip, arguments.registry_runtime)
        arguments.output.mkdir(parents=True, exist_ok=True)
        for name, content in (("handler.zip", handler_zip), ("delta-ecs-service.zip", registry_zip)):
            path = arguments.output / name
            # The command line embeds both, and cargo goes by their times.
            if not path.exists() or path.read_bytes() != content:
                path.write_bytes(content)
            print(f"{path}: {len(content):,} bytes")
    except OSError as error:
        parser.exit(1, f"{parser.prog}: {error}\n")


if __name__ == "__main__":
    main()
