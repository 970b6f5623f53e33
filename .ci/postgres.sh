# Source this as root. It starts a private PostgreSQL server for the tests of export_sql, exports
# OTREE_TEST_POSTGRES, and defines stop_postgres. The server has a Unix socket and no TCP port.

as_postgres() {
    (cd / && runuser -u postgres -- "$@")
}

find_postgres() {
    find /usr/lib/postgresql -name pg_ctl -printf '%h\n' 2>/dev/null | sort -V | tail -n 1 || true
}

install_postgres() {
    export DEBIAN_FRONTEND=noninteractive
    apt-get update -qq && apt-get install -y -qq postgresql-common >/dev/null || return
    # Otherwise Debian also makes a cluster of its own, which listens on a port.
    mkdir -p /etc/postgresql-common/createcluster.d
    echo "create_main_cluster = false" >/etc/postgresql-common/createcluster.d/no-main.conf
    apt-get install -y -qq postgresql >/dev/null
}

stop_postgres() {
    [ -n "${postgres_dir:-}" ] || return 0
    as_postgres "$postgres_bin/pg_ctl" stop -s -D "$postgres_dir/data" -m immediate || true
    rm -rf "$postgres_dir"
    unset postgres_dir OTREE_TEST_POSTGRES
}

start_postgres() {
    [ -n "$(find_postgres)" ] || (install_postgres) || return
    postgres_bin=$(find_postgres)
    # Not under TMPDIR: the path of a socket must be short, and the user postgres must reach it.
    postgres_dir=$(mktemp -d /tmp/otree-postgres.XXXXXX) || return
    chown postgres "$postgres_dir"
    if as_postgres "$postgres_bin/initdb" -D "$postgres_dir/data" -A trust -E UTF8 --no-locale \
        --no-sync >/dev/null &&
        as_postgres "$postgres_bin/pg_ctl" start -s -w -D "$postgres_dir/data" \
            -l "$postgres_dir/log" -o "-c listen_addresses= -k $postgres_dir -p 5432 -F"; then
        export OTREE_TEST_POSTGRES="host=$postgres_dir port=5432 user=postgres dbname=postgres"
    else
        cat "$postgres_dir/log" >&2 || true
        stop_postgres
        return 1
    fi
}

start_postgres
