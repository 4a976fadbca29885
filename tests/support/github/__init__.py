"""A stateful stand-in for GitHub, on loopback, over a real bare repository. Its behaviour follows GitHub's
documentation and has not been compared with github.com.

    from tests.support.github.fixtures import github

    def test_something(repo, github):
        github.host(repo, {"test": "! grep -r BAD ."})  # `repo` now has this GitHub as its forge, with that CI
        repo.queue("echo hi > new.txt")
        repo.up()
        assert github.show("new.txt") == "hi"

`world.py` and `pulls.py` have what people do, `ci.py` the checks, `app.py` an App,
and `server.py` the tokens, limits and faults.
"""
