package widedeep

import (
	"encoding/binary"
	"fmt"
	"maps"
	"slices"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/cases"
	"golang.org/x/text/unicode/norm"
)

// nameMatcher reads {"User": {"age": 3}} as {"user.age": 3}, as the table readers do.
type nameMatcher struct {
	exact map[string]bool
	// By folded name: the fields so named, and the fields inside an object so named.
	alike, below map[string][]string
	near         cache[[]string] // by unknown key: the fields of which it may be a misspelling
}

var matchers cache[*nameMatcher]

func fold(name string) string {
	if !strings.ContainsFunc(name, func(c rune) bool { return c >= utf8.RuneSelf }) {
		return strings.ToLower(strings.TrimSpace(name))
	}
	return cases.Fold().String(strings.TrimSpace(norm.NFKC.String(name)))
}

// matcherFor goes by the names and not by the Schema, which its owner may change between calls.
func matcherFor(fields []Field) *nameMatcher {
	var key []byte
	for _, field := range fields {
		key = append(binary.AppendUvarint(key, uint64(len(field.Name))), field.Name...)
	}
	return matchers.get(string(key), 256, func() *nameMatcher { return newNameMatcher(fields) })
}

func newNameMatcher(fields []Field) *nameMatcher {
	m := &nameMatcher{exact: map[string]bool{}, alike: map[string][]string{}, below: map[string][]string{}}
	for _, field := range fields {
		folded := fold(field.Name)
		m.exact[field.Name] = true
		m.alike[folded] = append(m.alike[folded], field.Name)
		for at, character := range folded {
			if character == '.' {
				m.below[folded[:at]] = append(m.below[folded[:at]], field.Name)
			}
		}
	}
	return m
}

// reads reports whether a key names a field, or an object that holds one.
func (m *nameMatcher) reads(key string) bool {
	folded := fold(key)
	return m.alike[folded] != nil || m.below[folded] != nil
}

// cells returns the row with each field under its own name. A key that is spelled exactly wins.
func (m *nameMatcher) cells(row Row) (Row, error) {
	flat := maps.Clone(row)
	m.flatten(row, "", flat)
	alike := Row{}
	for key, cell := range flat {
		if m.exact[key] {
			continue
		}
		for _, name := range m.alike[fold(key)] {
			if _, given := flat[name]; given {
				continue
			} else if _, twice := alike[name]; twice {
				return nil, fmt.Errorf("has several keys that spell the feature %q", name)
			}
			alike[name] = cell
		}
	}
	maps.Copy(flat, alike)
	return flat, nil
}

// flatten lets a key of the object itself win over the same path inside one of its cells.
func (m *nameMatcher) flatten(object Row, prefix string, flat Row) {
	var parents []string
	for key, cell := range object {
		if _, given := flat[prefix+key]; !given {
			flat[prefix+key] = cell
		}
		if len(m.below) > 0 && m.below[fold(prefix+key)] != nil {
			parents = append(parents, key)
		}
	}
	slices.Sort(parents) // a map's order changes from call to call
	for _, key := range parents {
		if inner, ok := rowOf(object[key]); ok {
			m.flatten(inner, prefix+key+".", flat)
		} else if plain(object[key]) == nil {
			// Everything in an absent object is missing, and the row is still one of features.
			for _, name := range m.below[fold(prefix+key)] {
				if _, given := flat[name]; !given {
					flat[name] = nil
				}
			}
		}
	}
}
