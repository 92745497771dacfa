package widedeep

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	"widedeep.example/client/internal/wire"
)

// How often one call starts again because the model changed under it.
const versionAttempts = 5

var (
	errChanged      = errors.New("the model changed, so the rows must be sent again")
	errKeptChanging = status.Error(codes.Aborted, "the model's version kept changing during the call")
)

// model is what the server said about one version.
type model struct {
	version    int64
	signatures map[string]*wire.SignatureDef
	schemaJSON string
	schema     *Schema
}

// encoded is a call's Examples for one version.
type encoded struct {
	examples [][]byte
	ranks    bool // whether they are candidates, which go to "rank" with the context
	context  []byte
}

// score returns an answer only from a version that has the schema which encode was given.
func (c *Client) score(ctx context.Context, signature string, encode func(*model) (encoded, error)) (*Result, error) {
	ctx, cancel := c.withTimeout(ctx)
	defer cancel()
	known := c.known.get()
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
		request, err := encode(known)
		if err == nil && len(request.examples) == 0 {
			return c.scoreNoRows(ctx, signature)
		} else if err == nil {
			result, err = c.scoreAs(ctx, known, signature, request)
		}
		if mayBeStale(err) {
			refused, refusal = known, err
		} else if err != errChanged {
			return result, err
		}
		known = nil
	}
	return nil, errKeptChanging
}

// scoreAs has one version score all the Examples, which were encoded by the schema of known.
func (c *Client) scoreAs(ctx context.Context, known *model, signature string, request encoded) (*Result, error) {
	send := func(version *int64, batch [][]byte) (*Result, error) {
		if !request.ranks {
			return c.send(ctx, known, version, signature, batch)
		}
		result, err := c.send(ctx, known, version, rankSignature, [][]byte{serializeList(request.context, batch)})
		if err != nil {
			return nil, err
		}
		return result, unpad(result, len(batch))
	}
	batches := split(request.examples, cmp.Or(c.options.BatchSize, 1000), len(request.context))
	first, err := send(c.options.Version, batches[0])
	if err != nil {
		return nil, err
	}
	result, err := c.scoreRest(ctx, known, first, batches, send)
	if status.Code(err) == codes.NotFound { // that version was unloaded meanwhile
		return nil, errChanged
	} else if err != nil {
		return nil, err
	}
	result.Examples = request.examples
	if request.ranks {
		// Serialized Examples merge when they are joined.
		result.Examples = mapSlice(request.examples, func(own []byte) []byte { return slices.Concat(request.context, own) })
		if err := addClassOutputs(result, known.schema); err != nil {
			return nil, err
		}
	}
	return result, nil
}

func (c *Client) scoreRest(ctx context.Context, known *model, first *Result, batches [][][]byte, send func(*int64, [][]byte) (*Result, error)) (*Result, error) {
	if first.Version != known.version {
		if answering, err := c.learn(ctx, &first.Version); err != nil {
			return nil, err
		} else if answering.schemaJSON != known.schemaJSON {
			return nil, errChanged
		}
	}
	// The version that answered first scores the rest, so that all scores are of one model.
	parts := []*Result{first}
	for _, batch := range batches[1:] {
		part, err := send(&first.Version, batch)
		if err != nil {
			return nil, err
		}
		parts = append(parts, part)
	}
	if joined := join(parts, batches); joined != nil {
		return joined, nil
	}
	// The answers cannot be joined, so all the rows go again as one request.
	return send(&first.Version, slices.Concat(batches...))
}

func (c *Client) scoreNoRows(ctx context.Context, chosen string) (*Result, error) {
	version, signatures, err := c.signatures(ctx, c.options.Version)
	if err != nil {
		return nil, err
	}
	signature, _, err := exampleSignature(signatures, chosen)
	if err != nil {
		return nil, err
	}
	return noRows(version, signatures[signature])
}

// mayBeStale reports whether a newer version of the model could explain err.
func mayBeStale(err error) bool {
	var rowError *RowError
	code := status.Code(err)
	return errors.As(err, &rowError) || code == codes.InvalidArgument || code == codes.FailedPrecondition
}

// exampleSignature returns the name of the chosen or else the default signature, and of its input.
func exampleSignature(signatures map[string]*wire.SignatureDef, chosen string) (name, input string, err error) {
	if name = chosen; name == "" {
		if name = "predict"; signatures[name] == nil {
			name = "serving_default"
		}
	}
	inputs := signatures[name].GetInputs()
	for input, info := range inputs {
		if len(inputs) == 1 && info.GetDtype() == wire.DataType_DT_STRING {
			return name, input, nil
		}
	}
	return "", "", status.Errorf(codes.FailedPrecondition,
		"the model has no signature %q that takes serialized Examples; it has %q",
		name, slices.Sorted(maps.Keys(signatures)))
}

func (c *Client) send(ctx context.Context, known *model, version *int64, signature string, examples [][]byte) (*Result, error) {
	signature, input, err := exampleSignature(known.signatures, signature)
	if err != nil {
		return nil, err
	}
	tensor := &wire.TensorProto{Dtype: wire.DataType_DT_STRING, TensorShape: shapeOf(int64(len(examples))), StringVal: examples}
	return c.predict(ctx, version, signature, map[string]*wire.TensorProto{input: tensor})
}

func (c *Client) learn(ctx context.Context, version *int64) (*model, error) {
	known, err := c.describe(ctx, version)
	if err == nil {
		c.known.put(ctx, known)
	}
	return known, err
}

func (c *Client) describe(ctx context.Context, version *int64) (*model, error) {
	for range versionAttempts {
		known := &model{}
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
		return status.Error(codes.Internal, `the model's "schema" signature returned no schema`)
	}
	known.schemaJSON = texts[0]
	known.schema, err = ParseSchema([]byte(texts[0]))
	return err
}

func (c *Client) signatures(ctx context.Context, version *int64) (int64, map[string]*wire.SignatureDef, error) {
	request := &wire.GetModelMetadataRequest{ModelSpec: c.spec(version), MetadataField: []string{"signature_def"}}
	reply, signatures := &wire.GetModelMetadataResponse{}, &wire.SignatureDefMap{}
	err := c.invoke(ctx, "PredictionService/GetModelMetadata", request, reply)
	if err == nil {
		err = proto.Unmarshal(reply.Metadata["signature_def"].GetValue(), signatures)
	}
	return reply.GetModelSpec().GetVersion().GetValue(), signatures.SignatureDef, err
}
