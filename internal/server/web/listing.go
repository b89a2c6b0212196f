package web

import (
	"net/url"
	"slices"
	"strconv"
	"strings"

	"kedge/internal/server/control"
)

const (
	usualPageSize = 50
	// maxPage keeps an offset far from overflow.
	maxPage = 1_000_000
	// uncounted is the total of a list of history, which the database pages through without counting.
	uncounted = -1
)

// listing is the search, the filters and the page of a list, all of which live in the address.
type listing struct {
	// Hint says what the search looks in.
	Hint, Search string
	Filters      []filter
	Total        int

	address           url.URL
	page, size, shown int
	more              bool
}

// filter is a choice among options, of which "" stands for Any.
type filter struct {
	Name, Any, Chosen string
	Options           []string
}

func (r *request) listing(hint string) *listing {
	number, _ := strconv.Atoi(r.Form.Get("page")) // anything else means the first
	return &listing{
		Hint: hint, Search: strings.TrimSpace(r.Form.Get("q")),
		address: *r.URL, page: min(max(number, 1), maxPage), size: usualPageSize,
	}
}

// choose adds a filter to the list, and returns what is chosen in it.
func choose[S ~string](l *listing, name, anyLabel string, options ...S) S {
	f := filter{Name: name, Any: anyLabel, Chosen: l.address.Query().Get(name)}
	for _, option := range options {
		f.Options = append(f.Options, string(option))
	}
	if f.Chosen != "" && !slices.Contains(f.Options, f.Chosen) {
		f.Options = append(f.Options, f.Chosen)
	}
	l.Filters = append(l.Filters, f)
	return S(f.Chosen)
}

// query asks for one item more than a page, which tells whether another page follows.
func (l *listing) query() control.Query {
	return control.Query{Search: l.Search, Limit: l.size + 1, Offset: (l.page - 1) * l.size}
}

// table is one page of a list.
type table[T any] struct {
	*listing
	Rows []T
}

// paged takes the answer to l.query().
func paged[T any](l *listing, items []T, total int) table[T] {
	l.Total, l.shown, l.more = total, min(len(items), l.size), len(items) > l.size
	return table[T]{l, items[:l.shown]}
}

// pagedHere searches and pages a list that a use case returns whole.
func pagedHere[T any](l *listing, all []T, text func(T) string) table[T] {
	kept := slices.DeleteFunc(slices.Clone(all), func(item T) bool { return !l.finds(text(item)) })
	return paged(l, kept[min(l.query().Offset, len(kept)):], len(kept))
}

func (l *listing) finds(text string) bool {
	return strings.Contains(strings.ToLower(text), strings.ToLower(l.Search))
}

// Narrowed tells a list with no match from one with nothing in it yet.
func (l *listing) Narrowed() bool {
	return l.Search != "" || l.page > 1 || slices.ContainsFunc(l.Filters, func(f filter) bool { return f.Chosen != "" })
}

// Idle means that there is nothing to search.
func (l *listing) Idle() bool { return l.shown == 0 && !l.Narrowed() }

// Path is the list without its search and filters.
func (l *listing) Path() string { return l.address.EscapedPath() }

// Range is like "51–100", and empty for an empty page.
func (l *listing) Range() string {
	if l.shown == 0 {
		return ""
	}
	offset := l.query().Offset
	return number(offset+1) + "–" + number(offset+l.shown)
}

// Previous is the address of the page before, or "".
func (l *listing) Previous() string { return l.turn(l.page > 1, -1) }

// Next is the address of the page after, or "".
func (l *listing) Next() string { return l.turn(l.more, +1) }

func (l *listing) turn(possible bool, by int) string {
	if !possible {
		return ""
	}
	values := l.address.Query()
	values.Set("page", strconv.Itoa(l.page+by))
	return l.Path() + "?" + values.Encode() + "#list"
}

func names[T any](items []T, name func(T) string) []string {
	all := make([]string, len(items))
	for i, item := range items {
		all[i] = name(item)
	}
	return all
}

func indexed[T any](items []T, key func(T) string) map[string]T {
	index := make(map[string]T, len(items))
	for _, item := range items {
		index[key(item)] = item
	}
	return index
}
