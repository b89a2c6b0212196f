package store

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"reflect"
	"slices"
	"strings"
)

// ErrInUse means that a database to restore into already has an account.
var ErrInUse = errors.New("the database already holds an installation")

// tables are all of them, in the order of an export.
var tables = []string{"accounts", "commits", "objects", "tarballs", "results", "drift", "events", "preview_answers", "deliveries"}

// tableHeader begins each table of an export. Each row follows as an array, and null ends the table.
type tableHeader struct {
	Schema  int64    `json:"schema"`
	Table   string   `json:"table"`
	Columns []string `json:"columns"`
}

// Export writes one moment of the whole database, in a form that both databases share. Writes go on meanwhile.
func (s *Store) Export(ctx context.Context, out *json.Encoder) error {
	return snapshot(ctx, s.history, func(db querier) error {
		for _, table := range tables {
			header, row, err := describe(ctx, db, table)
			if err != nil {
				return err
			}
			if err := out.Encode(header); err != nil {
				return err
			}
			if err := each(ctx, db, `SELECT * FROM `+table, nil, row, func() error { return out.Encode(row) }); err != nil {
				return err
			}
			if err := out.Encode(nil); err != nil {
				return err
			}
		}
		return nil
	})
}

// describe returns a table's header, and a row of pointers that SQL and JSON can both fill.
func describe(ctx context.Context, db querier, table string) (header tableHeader, row []any, err error) {
	header = tableHeader{Schema: schemaVersion, Table: table}
	rows, err := db.QueryContext(ctx, `SELECT * FROM `+table+` LIMIT 0`)
	if err != nil {
		return header, nil, err
	}
	defer rows.Close()
	columns, err := rows.ColumnTypes()
	for _, column := range columns {
		header.Columns = append(header.Columns, column.Name())
		switch column.DatabaseTypeName() {
		case "TEXT":
			row = append(row, new(*string))
		case "BYTEA":
			row = append(row, new([]byte))
		case "DOUBLE PRECISION", "FLOAT8":
			row = append(row, new(*float64))
		default:
			row = append(row, new(int64))
		}
	}
	return header, row, err
}

// Import fills an empty database with all the rest of in, which Export wrote, or with none of it.
func (s *Store) Import(ctx context.Context, in *json.Decoder) error {
	return s.transact(ctx, "", func(t *Tx) error {
		if s.remote {
			// A server that starts now must not make its first account meanwhile, and the input may be slow.
			if err := errors.Join(t.run(`LOCK accounts`), t.run(`SET LOCAL idle_in_transaction_session_timeout = 0`)); err != nil {
				return err
			}
		}
		var accounts int
		if err := one(ctx, t, `SELECT COUNT(*) FROM accounts`, nil, &accounts); err != nil {
			return err
		}
		if accounts > 0 {
			return ErrInUse
		}
		for _, table := range tables {
			if err := t.importTable(in, table); err != nil {
				return err
			}
		}
		// Reading to the end is what makes a checksum underneath count.
		if _, err := in.Token(); !errors.Is(err, io.EOF) {
			return damaged(err)
		}
		return nil
	})
}

func (t *Tx) importTable(in *json.Decoder, table string) error {
	want, columns, err := describe(t.ctx, t, table)
	if err != nil {
		return err
	}
	var header tableHeader
	if err := in.Decode(&header); err != nil {
		return damaged(err)
	}
	if err := checkSchema(header.Schema); err != nil {
		return err
	}
	if header.Table != table || !slices.Equal(header.Columns, want.Columns) {
		return damaged(fmt.Errorf("the table %s is not as expected", table))
	}
	places := make([]string, len(columns))
	for i := range places {
		places[i] = fmt.Sprintf("$%d", i+1)
	}
	insert := `INSERT INTO ` + table + ` VALUES (` + strings.Join(places, ", ") + `)`
	for {
		row := blankLike(columns)
		if err := in.Decode(&row); err != nil || row != nil && len(row) != len(columns) {
			return damaged(err)
		}
		if row == nil {
			return nil
		}
		if err := t.run(insert, row...); err != nil {
			return err
		}
		// A pipeline of releases could fill the memory.
		if table == "tarballs" {
			if err := t.flush(); err != nil {
				return err
			}
		}
	}
}

func blankLike(columns []any) []any {
	row := make([]any, len(columns))
	for i, column := range columns {
		row[i] = reflect.New(reflect.TypeOf(column).Elem()).Interface()
	}
	return row
}

// damaged takes a nil cause for content that is where none should be.
func damaged(cause error) error {
	if cause == nil {
		return errors.New("it is damaged")
	}
	return fmt.Errorf("it is damaged or incomplete: %w", cause)
}
