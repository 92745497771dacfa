package widedeep

import (
	"fmt"
	"maps"
	"slices"

	"google.golang.org/protobuf/proto"

	"widedeep.example/client/internal/wire"
)

// featureMap holds the fields that a row gives. Those that it gives as missing are nil.
type featureMap map[string]*wire.Feature

func (m featureMap) has(name string) bool {
	_, ok := m[name]
	return ok
}

// serialize drops the missing fields from m, and returns the Example of the rest.
func (m featureMap) serialize(row int) ([]byte, error) {
	maps.DeleteFunc(m, func(_ string, feature *wire.Feature) bool { return feature == nil })
	example, err := proto.Marshal(&wire.Example{Features: &wire.Features{Feature: m}})
	if err != nil {
		return nil, &RowError{Row: row, Reason: "cannot be serialized: " + err.Error()}
	}
	return example, nil
}

// rowReader converts the rows of one call.
type rowReader struct {
	schema  *Schema
	fields  []Field
	matcher *nameMatcher
}

func (s *Schema) newReader(fields []Field) *rowReader {
	return &rowReader{s, fields, matcherFor(fields)}
}

func (r *rowReader) read(given Row, index int, needsFeature bool) (featureMap, error) {
	row, err := r.matcher.cells(given)
	if err != nil {
		return nil, &RowError{Row: index, Reason: err.Error()}
	}
	isGiven := func(field Field) bool { _, ok := row[field.Name]; return ok }
	// Such a row would be scored as if every value were missing.
	if needsFeature && r.schema != nil && !slices.ContainsFunc(r.schema.Features, isGiven) {
		names := slices.Sorted(maps.Keys(row))
		return nil, &RowError{Row: index, Reason: fmt.Sprintf("has none of the model's features; it has %q", names)}
	}
	features := make(featureMap, len(row))
	add := func(name string, values []any, err error) error {
		if err != nil {
			return &RowError{Row: index, Feature: name, Reason: err.Error()}
		} else if features[name] = nil; len(values) > 0 {
			features[name] = featureOf(values)
		}
		return nil
	}
	if r.schema == nil {
		for name, cell := range row {
			values, err := valuesByType(cell)
			if err := add(name, values, err); err != nil {
				return nil, err
			}
		}
	}
	for _, field := range r.fields {
		if cell, ok := row[field.Name]; ok {
			values, err := r.schema.values(cell, &field)
			if field.Fractions { // also if nil, so that a candidate's value takes none from its context
				features[fractionPrefix+field.Name] = takeFractions(values)
			}
			if err := add(field.Name, values, err); err != nil {
				return nil, err
			}
		}
	}
	return features, nil
}

// readContext returns the context's cells as they were given, and as they were converted.
func (r *rowReader) readContext(context any) (Row, featureMap, error) {
	given, ok := rowOf(context)
	if !ok {
		return nil, nil, &RowError{Row: ContextRow, Reason: fmt.Sprintf("is a %T, not a struct or a map with string keys", context)}
	}
	features, err := r.read(given, ContextRow, false)
	return given, features, err
}

// refuseNearMisses refuses an unknown key that is nearly the name of a feature which the row lacks.
func (r *rowReader) refuseNearMisses(given Row, index int, own, shared featureMap) error {
	for key := range given {
		for _, name := range r.matcher.namesNear(key) {
			isFeature := slices.ContainsFunc(r.schema.Features, func(field Field) bool { return field.Name == name })
			if isFeature && !own.has(name) && !shared.has(name) && !matcherFor(r.schema.trainingFields()).reads(key) {
				return &RowError{Row: index, Reason: fmt.Sprintf("has the unknown key %q, and lacks the feature %q; correct the key, "+
					"or if it means something else, leave it out or set Options.AllowSimilarKeys", key, name)}
			}
		}
	}
	return nil
}
