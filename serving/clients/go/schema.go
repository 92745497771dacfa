package widedeep

import (
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"slices"

	"widedeep.example/client/internal/wire"
)

// Kind is the type of a feature's values in a tf.Example.
type Kind string

// The kinds that a tf.Example can hold.
const (
	Int64 Kind = "int64"
	Float Kind = "float"
	Bytes Kind = "bytes"
)

// Field is one key of a tf.Example.
type Field struct {
	Name        string `json:"name"`
	Kind        Kind   `json:"kind"`
	List        bool   `json:"list"`
	Separator   string `json:"separator"`    // splits text into a list's items; if empty, [a, b] is a list
	Length      int    `json:"length"`       // if above 0, a list has this many items or none
	KeepGaps    bool   `json:"keep_gaps"`    // a missing item keeps its position
	Date        bool   `json:"date"`         // travels as UTC seconds
	DateFormat  string `json:"date_format"`  // in strptime's notation
	Fractions   bool   `json:"fractions"`    // an int64 quantity, whose fractions travel under a second key
	UnwrapItems bool   `json:"unwrap_items"` // the text item np.str_('a') of a list in brackets is a
	// Those of the schema's Missing that are values here.
	NotMissing []string `json:"not_missing"`
}

// Label is one of a model's several labels.
type Label struct {
	Name      string   `json:"name"`
	Kind      Kind     `json:"kind"`
	Task      string   `json:"task"`
	Classes   []string `json:"classes"`   // in the order of its output "probabilities"
	Fractions bool     `json:"fractions"` // as a Field's
}

// Recommender describes a model that has a catalogue, and so answers [Client.Recommend].
type Recommender struct {
	Item         string   `json:"item"`          // the feature that holds an item's id
	History      string   `json:"history"`       // the feature that lists a user's earlier items
	ItemFeatures []string `json:"item_features"` // the model fills these in from the item's id
	Repeats      bool     `json:"repeats"`       // whether the history's items may be recommended
}

// Schema says which features a model reads and how raw values become them.
// Task, Classes and Label describe the first label.
type Schema struct {
	Task     string   `json:"task"`
	Classes  []string `json:"classes"` // in the order of the output "probabilities"
	Features []Field  `json:"features"`
	Label    *Field   `json:"label"`
	Weight   *Field   `json:"weight"`
	Trim     bool     `json:"trim"`    // text loses white space at both ends
	Missing  []string `json:"missing"` // text that means missing
	Decimal  string   `json:"decimal"` // the decimal mark of numbers in text
	Labels   []Label  `json:"labels"`  // all labels, if there are several
	Context  []string `json:"context"` // the features that [Client.Rank] sends once
	Group    *Field   `json:"group"`   // the column that names a row's request

	TrainingOnly []Field      `json:"training_only"` // columns, such as a position, that only training reads
	Recommender  *Recommender `json:"recommender"`   // nil if the model has no catalogue
}

// OutputName returns what a label's output, such as "probabilities", is called in a [Result].
func (s *Schema) OutputName(label, output string) string {
	if len(s.Labels) == 0 {
		return output
	}
	return label + "/" + output
}

// ContextRow is the Row of a [RowError] in the context of [Client.Rank] or [Client.Recommend].
const ContextRow = -1

// RowError reports a row that cannot be encoded.
type RowError struct {
	Row     int    // counts rows or candidates from 0, or is [ContextRow]
	Feature string // empty if the fault is the whole row's
	Reason  string

	isCandidate bool
}

func (e *RowError) Error() string {
	where := fmt.Sprintf("row %d", e.Row)
	if e.Row == ContextRow {
		where = "the context"
	} else if e.isCandidate {
		where = fmt.Sprintf("candidate %d", e.Row)
	}
	if e.Feature == "" {
		return where + " " + e.Reason
	}
	return fmt.Sprintf("%s, feature %q: %s", where, e.Feature, e.Reason)
}

// ParseSchema reads the JSON that a model's "schema" signature returns.
func ParseSchema(text []byte) (*Schema, error) {
	document := struct {
		Version int `json:"version"`
		Schema
	}{Schema: Schema{Trim: true}}
	err := json.Unmarshal(text, &document)
	if document.Version > 1 {
		return nil, fmt.Errorf("the schema has format version %d, and this client reads version 1; upgrade it", document.Version)
	} else if err != nil {
		return nil, fmt.Errorf("reading the schema: %w", err)
	}
	schema := &document.Schema
	for _, field := range schema.trainingFields() {
		if field.Kind != Int64 && field.Kind != Float && field.Kind != Bytes {
			return nil, fmt.Errorf("the feature %q has the unknown kind %q; upgrade this client", field.Name, field.Kind)
		}
	}
	return schema, nil
}

// fields returns the features, of which a nil Schema has none.
func (s *Schema) fields() []Field {
	if s == nil {
		return nil
	}
	return s.Features
}

// trainingFields returns the features, what only training reads, the labels, the weight and the group.
func (s *Schema) trainingFields() []Field {
	if s == nil {
		return nil
	}
	fields := slices.Concat(s.Features, s.TrainingOnly)
	for _, field := range []*Field{s.Label, s.Weight, s.Group} {
		if field != nil {
			fields = append(fields, *field)
		}
	}
	for _, label := range s.Labels {
		if s.Label == nil || label.Name != s.Label.Name {
			fields = append(fields, Field{Name: label.Name, Kind: label.Kind, Fractions: label.Fractions})
		}
	}
	return fields
}

// Encode serializes rows, given as for [Client.Predict], as tf.Examples. It keeps the labels, the
// weight and the group of a row that has them, so that the Examples can be training data.
//
// A nil Schema encodes every key, with the kind of its Go value.
func (s *Schema) Encode(rows any) ([][]byte, error) {
	return s.encode(rows, s.trainingFields(), false)
}

func (s *Schema) encode(rows any, fields []Field, allowSimilarKeys bool) ([][]byte, error) {
	cells, err := rowsOf(rows)
	if err != nil {
		return nil, err
	}
	examples, reader := make([][]byte, len(cells)), s.newReader(fields)
	for index, given := range cells {
		features, err := reader.read(given, index, true)
		if err == nil && !allowSimilarKeys {
			err = reader.refuseNearMisses(given, index, features, nil)
		}
		if err != nil {
			return nil, err
		}
		if examples[index], err = features.serialize(index); err != nil {
			return nil, err
		}
	}
	return examples, nil
}

// What stands for a missing item whose position matters.
var gaps = map[Kind]any{Int64: int64(math.MinInt64), Float: math.NaN(), Bytes: ""}

func (s *Schema) values(cell any, field *Field) ([]any, error) {
	items, err := s.items(cell, field)
	if err != nil {
		return nil, badValue(cell, err)
	}
	length := field.Length
	if !field.List {
		length = 1
	}
	if length > 0 && len(items) > 0 && len(items) != length {
		return nil, badValue(cell, fmt.Errorf("has %d values, but the feature takes %d", len(items), length))
	}
	values := make([]any, 0, len(items))
	for _, item := range items {
		switch value, err := s.convert(item, field); {
		case err != nil:
			return nil, badValue(item, err)
		case value != nil:
			values = append(values, value)
		case field.List && field.KeepGaps:
			values = append(values, gaps[field.Kind])
		}
	}
	return values, nil
}

// valuesByType converts a cell for a model with no schema. One float makes a whole list float.
func valuesByType(cell any) ([]any, error) {
	items, isList := plain(cell).([]any)
	if !isList {
		items = []any{cell}
	}
	var values []any
	kind, texts := Int64, 0
	for _, item := range items {
		value := plain(item)
		switch value.(type) {
		case nil:
			continue
		case float64:
			kind = Float
		case string:
			texts++
		}
		values = append(values, value)
	}
	if texts == len(values) {
		return values, nil
	} else if texts > 0 {
		return nil, badValue(cell, errors.New("mixes text and numbers"))
	}
	for i, value := range values {
		var err error
		if values[i], err = convertNumber(value, kind); err != nil {
			return nil, badValue(value, err)
		}
	}
	return values, nil
}

func badValue(value any, reason error) error {
	if text, ok := plain(value).(string); ok {
		return fmt.Errorf("%.80q %w", text, reason)
	}
	return fmt.Errorf("%.80s %w", fmt.Sprint(plain(value)), reason)
}

// featureOf takes values that are all int64, all float64 or all string.
func featureOf(values []any) *wire.Feature {
	switch values[0].(type) {
	case int64:
		list := mapSlice(values, func(value any) int64 { return value.(int64) })
		return &wire.Feature{Kind: &wire.Feature_Int64List{Int64List: &wire.Int64List{Value: list}}}
	case float64:
		list := mapSlice(values, func(value any) float32 { return float32(value.(float64)) })
		return &wire.Feature{Kind: &wire.Feature_FloatList{FloatList: &wire.FloatList{Value: list}}}
	}
	list := mapSlice(values, func(value any) []byte { return []byte(value.(string)) })
	return &wire.Feature{Kind: &wire.Feature_BytesList{BytesList: &wire.BytesList{Value: list}}}
}

func mapSlice[From, To any](items []From, convert func(From) To) []To {
	converted := make([]To, len(items))
	for i, item := range items {
		converted[i] = convert(item)
	}
	return converted
}
