package widedeep

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"

	"google.golang.org/protobuf/proto"

	"widedeep.example/client/internal/wire"
)

// encodeCandidates converts the context once. If canRank, and the candidates agree on the model's
// context features, it keeps those apart. Otherwise each Example is whole.
func (s *Schema) encodeCandidates(context, candidates any, canRank, allowSimilarKeys bool) (encoded, error) {
	shared, rows, err := s.convertCandidates(context, candidates, allowSimilarKeys)
	if err != nil || len(rows) == 0 {
		return encoded{}, asCandidateError(err)
	}
	var lifted featureMap
	if canRank {
		fractions := mapSlice(s.Context, func(name string) string { return fractionPrefix + name })
		lifted = lift(slices.Concat(s.Context, fractions), shared, rows)
	}
	request := encoded{examples: make([][]byte, len(rows)), ranks: lifted != nil}
	copied := maps.Clone(shared)
	maps.DeleteFunc(copied, func(name string, _ *wire.Feature) bool { return lifted.has(name) })
	for index, own := range rows {
		maps.DeleteFunc(own, func(name string, _ *wire.Feature) bool { return lifted.has(name) })
		for name, feature := range copied {
			if !own.has(name) {
				own[name] = feature
			}
		}
		if request.examples[index], err = own.serialize(index); err != nil {
			return encoded{}, asCandidateError(err)
		}
	}
	request.context, err = lifted.serialize(ContextRow)
	return request, err
}

func (s *Schema) convertCandidates(context, candidates any, allowSimilarKeys bool) (featureMap, []featureMap, error) {
	reader := s.newReader(s.fields())
	given, shared, err := reader.readContext(context)
	if err != nil || candidates == nil {
		return nil, nil, err
	}
	cells, err := rowsOf(candidates)
	if err != nil {
		return nil, nil, err
	}
	rows := make([]featureMap, len(cells))
	for index, own := range cells {
		if rows[index], err = reader.read(own, index, len(shared) == 0); err == nil && !allowSimilarKeys {
			err = cmp.Or(reader.refuseNearMisses(given, ContextRow, rows[index], shared), reader.refuseNearMisses(own, index, rows[index], shared))
		}
		if err != nil {
			return nil, nil, err
		}
	}
	return shared, rows, reader.requireCandidateFeature(cells, rows, shared)
}

// Candidates that give no feature of a candidate would all get one score, so they are refused.
// Candidates may differ only in the context's features, if none of their keys is unknown.
func (r *rowReader) requireCandidateFeature(given []Row, rows []featureMap, shared featureMap) error {
	if r.schema == nil || len(rows) == 0 {
		return nil
	}
	features := mapSlice(r.fields, func(field Field) string { return field.Name })
	wanted := slices.DeleteFunc(slices.Clone(features), func(name string) bool { return slices.Contains(r.schema.Context, name) })
	if len(wanted) == 0 {
		wanted = features
	}
	isGiven := func(name string) bool {
		return slices.ContainsFunc(rows, func(row featureMap) bool { return row.has(name) })
	}
	givesAny := slices.ContainsFunc(rows, func(row featureMap) bool { return len(row) > 0 })
	if givesAny && (slices.ContainsFunc(wanted, shared.has) || slices.ContainsFunc(wanted, isGiven)) {
		return nil
	}
	all := Row{}
	for _, row := range given {
		maps.Copy(all, row)
	}
	keys := slices.Sorted(maps.Keys(all))
	if givesAny && !slices.ContainsFunc(keys, func(key string) bool { return !r.matcher.reads(key) }) {
		return nil
	}
	return &RowError{Reason: fmt.Sprintf("has no feature of a candidate, nor has any other; they have %q, and the model wants %q", keys, wanted)}
}

// lift returns the value that all rows have for each of names, or nil if they differ.
func lift(names []string, shared featureMap, rows []featureMap) featureMap {
	lifted := featureMap{}
	for _, name := range names {
		value := func(row featureMap) *wire.Feature {
			if row.has(name) {
				return row[name]
			}
			return shared[name]
		}
		first := value(rows[0])
		if slices.ContainsFunc(rows, func(row featureMap) bool { return value(row) != first && !proto.Equal(value(row), first) }) {
			return nil
		}
		lifted[name] = first
	}
	return lifted
}

func asCandidateError(err error) error {
	if fault, ok := errors.AsType[*RowError](err); ok {
		fault.isCandidate = true
	}
	return err
}
