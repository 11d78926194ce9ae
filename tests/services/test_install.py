import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from pipeline.core.errors import UserError
from pipeline.services import install


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setattr(install, "user_cache_path", lambda name: tmp_path / name)
    return install.install_folder()


def test_a_failed_install_names_its_cause_and_does_not_count(folder, monkeypatch):
    monkeypatch.setenv("PIP_NO_INDEX", "1")
    monkeypatch.setattr(install, "VERSION", "0.0.0.1")
    with pytest.raises(UserError, match=r"No matching distribution.*install\.log"):
        install.install_label_studio()
    assert not install.is_installed()


def test_an_interrupted_install_is_redone_from_nothing_by_one_of_its_callers(folder, monkeypatch):
    python, leftovers = folder / "venv/bin/python", []
    python.parent.mkdir(parents=True)
    python.touch()

    def steps(*_):  # the real ones take minutes; every test with servers runs on their result
        leftovers.append(list(folder.iterdir()))
        python.parent.mkdir(parents=True)
        python.touch()
        install.empty_database().touch()

    monkeypatch.setattr(install, "_install", steps)
    with ThreadPoolExecutor() as pool:
        list(pool.map(lambda _: install.install_label_studio(), range(3)))
    assert leftovers == [[]]


def test_the_shared_database_is_migrated_and_holds_no_login(servers):
    with closing(sqlite3.connect(f"{install.empty_database().as_uri()}?immutable=1", uri=True)) as database:
        tables = ("django_migrations", "htx_user", "authtoken_token", "organization")
        migrations, *logins = (database.execute(f"SELECT count(*) FROM {table}").fetchone()[0] for table in tables)
    assert migrations > 100
    assert logins == [0, 0, 0]
