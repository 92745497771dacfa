package widedeep

import (
	"errors"
	"fmt"
	"maps"
	"slices"

	"google.golang.org/protobuf/proto"

	"widedeep.example/client/internal/wire"
)

// encodeCandidates converts the context once. If canRank, and the candidates agree on the model's
// context features, it keeps those apart. Otherwise each Example is whole.
func (s *Schema) encodeCandidates(context, candidates any, canRank bool) (encoded, error) {
	shared, rows, err := s.convertCandidates(context, candidates)
	if err != nil || len(rows) == 0 {
		return encoded{}, asCandidateError(err)
	}
	var lifted featureMap
	if canRank {
		lifted = lift(s.Context, shared, rows)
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

func (s *Schema) convertCandidates(context, candidates any) (featureMap, []featureMap, error) {
	given, ok := rowOf(context)
	if !ok {
		return nil, nil, &RowError{Row: ContextRow, Reason: fmt.Sprintf("is a %T, not a struct or a map with string keys", context)}
	}
	reader := s.newReader(s.fields())
	shared, err := reader.read(given, ContextRow, false)
	if err != nil || candidates == nil {
		return nil, nil, err
	}
	cells, err := rowsOf(candidates)
	if err != nil {
		return nil, nil, err
	}
	rows := make([]featureMap, len(cells))
	for index, given := range cells {
		if rows[index], err = reader.read(given, index, len(shared) == 0); err != nil {
			return nil, nil, err
		}
	}
	reader.warnOfMisspellings()
	return shared, rows, nil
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
