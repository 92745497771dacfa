package widedeep

import (
	"fmt"
	"maps"
	"slices"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
)

const (
	recommendSignature = "recommend"
	kKey, excludeKey   = "widedeep/k", "widedeep/exclude"
	maxK, maxExcluded  = 1000, 100_000
)

// Recommendation holds items and their scores, best first.
type Recommendation struct {
	Version int64    // the version that chose them
	Items   []string // an int64 id is written in decimal
	Scores  []float32
}

// encodeUser returns the Example of the context's features, k and the ids to exclude.
func (s *Schema) encodeUser(context any, k int, exclude []any, allowSimilarKeys bool) ([]byte, error) {
	if s == nil || s.Recommender == nil {
		return nil, status.Error(codes.FailedPrecondition,
			"the model has no catalogue to recommend from; train it with --events, or score your own candidates with Rank")
	}
	var inContext []Field
	optionFields := []Field{{Name: kKey, Kind: Int64}}
	for _, field := range s.Features {
		if slices.Contains(s.Context, field.Name) {
			inContext = append(inContext, field)
		} else if field.Name == s.Recommender.Item {
			optionFields = append(optionFields, Field{Name: excludeKey, Kind: field.Kind, List: true, NotMissing: field.NotMissing})
		}
	}
	reader := s.newReader(inContext)
	given, features, err := reader.readContext(context)
	if err == nil && !allowSimilarKeys {
		err = reader.refuseNearMisses(given, ContextRow, features, nil)
	}
	if err != nil {
		return nil, err
	}
	// The model does not look users up, so without a history every user would get the popular items.
	if history := s.Recommender.History; !features.has(history) {
		return nil, &RowError{Row: ContextRow, Reason: fmt.Sprintf("has no %q; send the ids of the user's items "+
			"under that key, oldest first, or an empty list for a new user", history)}
	}
	options, err := s.newReader(optionFields).read(Row{kKey: k, excludeKey: exclude}, ContextRow, false)
	if err != nil {
		return nil, err
	}
	maps.Copy(features, options)
	return features.serialize(ContextRow)
}

// readRecommendation drops the padding. A server that batches may have padded to another caller's k.
func readRecommendation(reply *Result) (*Recommendation, error) {
	sizes, _ := reply.Outputs["sizes"].Values.([]int32)
	items, _ := reply.Outputs["items"].Values.([]string)
	scores, _ := reply.Outputs["scores"].Values.([]float32)
	if len(sizes) != 1 || sizes[0] < 0 || int(sizes[0]) > min(len(items), len(scores)) {
		return nil, status.Error(codes.Internal, "the reply does not hold one list of items and their scores")
	}
	return &Recommendation{reply.Version, items[:sizes[0]], scores[:sizes[0]]}, nil
}
