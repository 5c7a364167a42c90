// Prints what pgx sees. test_pgx.py holds the right answers.
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
)

var ctx = context.Background()

type check func(*pgx.Conn) (any, error)

func report(name string, run check) {
	if len(os.Args) > 2 && os.Args[2] != name {
		return
	}
	var outcome any
	conn, err := pgx.Connect(ctx, os.Args[1])
	if err == nil {
		defer conn.Close(ctx)
		outcome, err = run(conn)
	}
	if err != nil {
		outcome = fmt.Sprintf("%q", err.Error())
	}
	fmt.Printf("%s: %v\n", name, outcome)
}

func query(sql string, arguments ...any) check {
	return func(conn *pgx.Conn) (any, error) {
		rows, _ := conn.Query(ctx, sql, arguments...)
		return pgx.CollectRows(rows, func(row pgx.CollectableRow) ([]any, error) {
			return row.Values()
		})
	}
}

func firstOrder(mode pgx.QueryExecMode) check {
	return func(conn *pgx.Conn) (any, error) {
		var order struct {
			id                   int32
			customer, amount     string
			weight               float64
			paid                 bool
			due, shipped, placed time.Time
			serial               int64
			note                 string
		}
		err := conn.QueryRow(ctx,
			"SELECT * FROM orders WHERE customer = $1 AND id = ANY($2) AND placed > $3",
			mode, "山田太郎", []int32{1, 2}, time.Date(2024, 1, 1, 0, 30, 0, 0, time.UTC),
		).Scan(&order.id, &order.customer, &order.amount, &order.weight, &order.paid,
			&order.due, &order.shipped, &order.placed, &order.serial, &order.note)
		return []any{order.id, order.customer, order.amount, order.weight, order.paid,
			order.due.Format(time.DateOnly), order.shipped.Format(time.RFC3339Nano),
			order.placed.UTC().Format(time.RFC3339), order.serial, order.note}, err
	}
}

func batch(conn *pgx.Conn) (any, error) {
	var batch pgx.Batch
	notes := make([]string, 2)
	for n := range notes {
		batch.Queue("SELECT note FROM orders WHERE id = $1", n+1).QueryRow(
			func(row pgx.Row) error { return row.Scan(&notes[n]) })
	}
	return notes, conn.SendBatch(ctx, &batch).Close()
}

func failure(conn *pgx.Conn) (any, error) {
	_, err := conn.Exec(ctx, "SELECT * FROM missing WHERE id = $1", 1)
	var refusal *pgconn.PgError
	if !errors.As(err, &refusal) {
		return "no error", err
	}
	return refusal.Code, conn.Ping(ctx)
}

func copyIn(conn *pgx.Conn) (any, error) {
	if _, err := conn.Exec(ctx, "BEGIN; CREATE TABLE copied (id integer, name text)"); err != nil {
		return nil, err
	}
	rows := pgx.CopyFromRows([][]any{{1, "東京"}, {2, nil}})
	_, err := conn.CopyFrom(ctx, pgx.Identifier{"copied"}, []string{"id", "name"}, rows)
	if err != nil {
		return nil, err
	}
	return query("SELECT * FROM copied ORDER BY id")(conn)
}

// Grafana lists the tables on the search path in this way.
const tablesOnPath = `
	SELECT quote_ident(table_name) FROM information_schema.tables
	WHERE quote_ident(table_schema) IN (
		SELECT CASE WHEN trim(s[i]) = '"$user"' THEN user ELSE trim(s[i]) END
		FROM generate_series(
				array_lower(string_to_array(current_setting('search_path'), ','), 1),
				array_upper(string_to_array(current_setting('search_path'), ','), 1)) AS i,
			string_to_array(current_setting('search_path'), ',') s)
	ORDER BY table_name`

func main() {
	report("login", query("SELECT current_user"))
	report("tables", query(tablesOnPath))
	report("columns", query(`SELECT column_name, data_type FROM information_schema.columns
		WHERE table_name = (parse_ident($1))[1] ORDER BY ordinal_position`, `"people.csv"`))
	report("prepared", firstOrder(pgx.QueryExecModeCacheStatement))
	report("described", firstOrder(pgx.QueryExecModeDescribeExec))
	report("undescribed", firstOrder(pgx.QueryExecModeExec))
	report("simple", firstOrder(pgx.QueryExecModeSimpleProtocol))
	report("batch", batch)
	report("failure", failure)
	report("copy", copyIn)
}
