package widedeep

import (
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	"widedeep.example/client/internal/wire"
)

const (
	// How often one call starts again because the model changed under it.
	versionAttempts = 5
	// A server can be restarted with another model under the same version number.
	schemaLifetime = 10 * time.Second
)

var errKeptChanging = status.Error(codes.Aborted, "the model's version kept changing during the call")

// model is what the server said about one version.
type model struct {
	version    int64
	signatures map[string]*wire.SignatureDef
	schemaJSON string
	schema     *Schema
	learnedAt  time.Time
}

// score returns an answer only from a version that has the schema which encode was given.
func (c *Client) score(ctx context.Context, encode func(*Schema) ([][]byte, error)) (*Result, error) {
	ctx, cancel := c.withTimeout(ctx)
	defer cancel()
	known := c.known.Load()
	if known != nil && time.Since(known.learnedAt) > schemaLifetime {
		known = nil
	}
	var refused *model
	var refusal error
	for range versionAttempts {
		var err error
		if known == nil {
			if known, err = c.learn(ctx, c.options.Version); err != nil {
				return nil, err
			}
		}
		if refused != nil && refused.version == known.version && refused.schemaJSON == known.schemaJSON {
			return nil, refusal
		}
		var result *Result
		examples, err := encode(known.schema)
		if err == nil {
			result, err = c.send(ctx, known, c.options.Version, c.options.Signature, examples)
		}
		switch {
		case mayBeStale(err):
			refused, refusal = known, err
		case err != nil || result.Version == known.version:
			return result, err
		default:
			answering, err := c.learn(ctx, &result.Version)
			if err == nil && answering.schemaJSON == known.schemaJSON {
				return result, nil
			} else if err != nil && status.Code(err) != codes.NotFound {
				return nil, err
			}
		}
		known = nil
	}
	return nil, errKeptChanging
}

// mayBeStale reports whether a newer version of the model could explain err.
func mayBeStale(err error) bool {
	var rowError *RowError
	code := status.Code(err)
	return errors.As(err, &rowError) || code == codes.InvalidArgument || code == codes.FailedPrecondition
}

func (c *Client) send(ctx context.Context, known *model, version *int64, signature string, examples [][]byte) (*Result, error) {
	if signature == "" {
		if signature = "predict"; known.signatures[signature] == nil {
			signature = "serving_default"
		}
	}
	inputs := known.signatures[signature].GetInputs()
	names := slices.Collect(maps.Keys(inputs))
	if len(names) != 1 || inputs[names[0]].GetDtype() != wire.DataType_DT_STRING {
		return nil, status.Errorf(codes.FailedPrecondition,
			"the model has no signature %q that takes serialized Examples; it has %q",
			signature, slices.Sorted(maps.Keys(known.signatures)))
	}
	tensor := &wire.TensorProto{Dtype: wire.DataType_DT_STRING, TensorShape: shapeOf(int64(len(examples))), StringVal: examples}
	result, err := c.predict(ctx, version, signature, map[string]*wire.TensorProto{names[0]: tensor})
	if err == nil {
		result.Examples = examples
	}
	return result, err
}

func (c *Client) learn(ctx context.Context, version *int64) (*model, error) {
	for range versionAttempts {
		known := &model{learnedAt: time.Now()}
		var err error
		if known.version, known.signatures, err = c.signatures(ctx, version); err != nil {
			return nil, err
		}
		if known.signatures["schema"] != nil {
			if err = c.fetchSchema(ctx, known); status.Code(err) == codes.NotFound {
				continue // unloaded between the two requests
			} else if err != nil {
				return nil, err
			}
		}
		c.known.Store(known)
		return known, nil
	}
	return nil, errKeptChanging
}

func (c *Client) fetchSchema(ctx context.Context, known *model) error {
	result, err := c.send(ctx, known, &known.version, "schema", [][]byte{{}})
	if err != nil {
		return err
	}
	texts, _ := result.Outputs["schema"].Values.([]string)
	if len(texts) != 1 {
		return errors.New(`the model's "schema" signature returned no schema`)
	}
	known.schemaJSON = texts[0]
	known.schema, err = ParseSchema([]byte(texts[0]))
	return err
}

func (c *Client) signatures(ctx context.Context, version *int64) (int64, map[string]*wire.SignatureDef, error) {
	request := &wire.GetModelMetadataRequest{ModelSpec: c.spec(version), MetadataField: []string{"signature_def"}}
	reply, signatures := &wire.GetModelMetadataResponse{}, &wire.SignatureDefMap{}
	err := c.conn.Invoke(ctx, "/tensorflow.serving.PredictionService/GetModelMetadata", request, reply)
	if err == nil {
		err = proto.Unmarshal(reply.Metadata["signature_def"].GetValue(), signatures)
	}
	return reply.GetModelSpec().GetVersion().GetValue(), signatures.SignatureDef, err
}
