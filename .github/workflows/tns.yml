# Publishes the page of new TNS transients every day. See docs/observers.md for the settings that it needs.
name: TNS page
on:
  schedule:
    - cron: "17 3 * * *"
  workflow_dispatch:
    inputs:
      start_empty:
        description: Start a new archive if the last one has expired
        type: boolean
        default: false
permissions:
  contents: read
concurrency: tns
jobs:
  build:
    if: vars.TNS_PAGE == 'on'
    runs-on: ubuntu-latest
    timeout-minutes: 60
    permissions:
      actions: read
      contents: read
    steps:
      - uses: actions/checkout@v7
      - uses: actions/setup-python@v7
        with:
          python-version-file: .python-version
      - run: pip install -c constraints.txt '.[online]'
      # First predictions cannot be made again, so the archive is an artifact: a cache can be evicted at any time.
      - name: Restore the archive
        env:
          GH_TOKEN: ${{ github.token }}
          START_EMPTY: ${{ inputs.start_empty }}
        run: |
          run_id=$(gh api "repos/$GITHUB_REPOSITORY/actions/artifacts?name=archive&per_page=100" --jq '
            [.artifacts[] | select((.expired | not) and .workflow_run.head_repository_id == .workflow_run.repository_id)]
            | max_by(.created_at) | .workflow_run.id // empty')
          success_count=$(gh run list --workflow tns.yml --status success --limit 1 --json databaseId --jq length)
          if [ -n "$run_id" ]; then
            gh run download "$run_id" --name archive
          elif [ "$success_count" != 0 ] && [ "$START_EMPTY" != true ]; then
            echo "::error::The archive of the earlier runs has expired. To start a new one, run this workflow with start_empty."
            exit 1
          fi
      - run: hostcast tns -o site --archive archive.sqlite
        env:
          TNS_BOT_ID: ${{ secrets.TNS_BOT_ID }}
          TNS_BOT_NAME: ${{ secrets.TNS_BOT_NAME }}
          TNS_API_KEY: ${{ secrets.TNS_API_KEY }}
      - uses: actions/upload-artifact@v7
        with:
          name: archive
          path: archive.sqlite
          retention-days: 90
          overwrite: true
      - uses: actions/upload-pages-artifact@v5
        with:
          path: site
  publish:
    needs: build
    runs-on: ubuntu-latest
    permissions:
      pages: write
      id-token: write
    environment: github-pages
    steps:
      - uses: actions/deploy-pages@v5
