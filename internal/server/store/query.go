package store

import (
	"context"
	"database/sql"
	"fmt"
	"math"
	"strings"
)

// Page selects part of a list. A Limit of 0 means all of it.
type Page struct {
	Limit  int
	Offset int
}

// querier is a pool or a transaction.
type querier interface {
	QueryContext(ctx context.Context, query string, args ...any) (*sql.Rows, error)
}

// each scans every row of a query into columns, and then calls visit.
func each(ctx context.Context, db querier, query string, args, columns []any, visit func() error) error {
	rows, err := db.QueryContext(ctx, query, args...)
	if err != nil {
		return err
	}
	defer rows.Close()
	for rows.Next() {
		if err := rows.Scan(columns...); err != nil {
			return err
		}
		if err := visit(); err != nil {
			return err
		}
	}
	return rows.Err()
}

// one scans the only row of a query into columns.
func one(ctx context.Context, db querier, query string, args []any, columns ...any) error {
	missing := ErrNotFound
	err := each(ctx, db, query, args, columns, func() error {
		missing = nil
		return nil
	})
	if err != nil {
		return err
	}
	return missing
}

// filter builds a WHERE clause. Conditions are constants, and users' text only ever becomes an argument.
type filter struct {
	conditions []string
	args       []any
}

// param adds an argument and returns its placeholder.
func (f *filter) param(arg any) string {
	f.args = append(f.args, arg)
	return fmt.Sprintf("$%d", len(f.args))
}

// and adds a condition in which ? stands for arg.
func (f *filter) and(condition string, arg any) {
	f.conditions = append(f.conditions, strings.ReplaceAll(condition, "?", f.param(arg)))
}

// equal adds a condition on a column, unless value is empty.
func (f *filter) equal(column, value string) {
	if value != "" {
		f.and(column+" = ?", storable(value))
	}
}

// contains adds a search, in any letter case, of a lower-case expression.
func (f *filter) contains(expression, text string) {
	if text != "" {
		escaped := strings.NewReplacer(`\`, `\\`, "%", `\%`, "_", `\_`).Replace(strings.ToLower(storable(text)))
		f.and(expression+` LIKE ? ESCAPE '\'`, "%"+escaped+"%")
	}
}

func (f *filter) where() string { return " WHERE " + strings.Join(f.conditions, " AND ") }

// paged ends a query with the filter, an order and a page, and returns it with its arguments.
func (f *filter) paged(query, order string, page Page) (string, []any) {
	if page.Limit == 0 {
		page.Limit = math.MaxInt32
	}
	query += f.where() + " ORDER BY " + order + " LIMIT " + f.param(page.Limit) + " OFFSET " + f.param(page.Offset)
	return query, f.args
}

// storable drops what PostgreSQL refuses in text.
func storable(text string) string {
	return strings.ReplaceAll(strings.ToValidUTF8(text, ""), "\x00", "")
}

// bit stores a boolean the same way in both databases, and lets SUM count it.
func bit(b bool) int {
	if b {
		return 1
	}
	return 0
}
