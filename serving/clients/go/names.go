package widedeep

import (
	"fmt"
	"maps"
	"strings"
)

// nameMatcher reads {"User": {"age": 3}} as {"user.age": 3}, as the table readers do.
type nameMatcher struct {
	exact map[string]bool
	// By folded name: the fields so named, and the fields inside an object so named.
	alike, below map[string][]string
}

func fold(name string) string {
	return strings.ToLower(strings.TrimSpace(name))
}

func newNameMatcher(fields []Field) *nameMatcher {
	m := &nameMatcher{map[string]bool{}, map[string][]string{}, map[string][]string{}}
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

func (m *nameMatcher) flatten(object Row, prefix string, flat Row) {
	for key, cell := range object {
		path := prefix + key
		if _, given := flat[path]; !given {
			flat[path] = cell
		}
		if len(m.below) == 0 || m.below[fold(path)] == nil {
			continue
		}
		if inner, ok := rowOf(cell); ok {
			m.flatten(inner, path+".", flat)
		} else if plain(cell) == nil {
			// Everything in an absent object is missing, and the row is still one of features.
			for _, name := range m.below[fold(path)] {
				if _, given := flat[name]; !given {
					flat[name] = nil
				}
			}
		}
	}
}
