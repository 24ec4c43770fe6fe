name: Review
on: pull_request
permissions:
  contents: read
jobs:
  review:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v5
        with:
          fetch-depth: 0
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: "3.12"
      - name: Install the reviewer
        # Write here where you keep typed-blackboard. A fork's pull request would get no repository variable.
        env:
          SOURCE: git+https://HOST/PATH@COMMIT
        run: pip install "typed-blackboard[review,postgres] @ $SOURCE"
      - name: Review
        # This step holds the database's password, so it runs none of the change's code. Run your tests in another job.
        env:
          BLACKBOARD_DB: ${{ secrets.BLACKBOARD_DB }}
        run: blackboard-review --no-tests --format github --scope "$GITHUB_REPOSITORY"
