// Drives the client for the cross-language tests, whose drivers.py describes the commands.
package main

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"reflect"
	"strconv"
	"sync"
	"time"

	"google.golang.org/genproto/googleapis/rpc/code"
	"google.golang.org/grpc/status"

	widedeep "widedeep.example/client"
)

type command struct {
	Op, Target, Model, Label, Signature, Schema, Path string
	CA, Cert, Key                                     string
	Version                                           *int64
	Timeout                                           float64
	BatchSize                                         int  `json:"batch_size"`
	AllowSimilarKeys                                  bool `json:"allow_similar_keys"`
	Threads, K                                        int
	Exclude                                           any
	Rows                                              []map[string]any
	Context                                           map[string]any
	Examples                                          []string
	Inputs                                            map[string]tensor
}

type tensor struct {
	Type   string   `json:"type"`
	Shape  []int64  `json:"shape"`
	Values []string `json:"values"`
}

var client *widedeep.Client

func main() {
	in, out := json.NewDecoder(os.Stdin), json.NewEncoder(os.Stdout)
	for {
		var job command
		if in.Decode(&job) != nil {
			return
		}
		replies := make([]any, max(job.Threads, 1))
		var group sync.WaitGroup
		for i := range replies {
			group.Go(func() { replies[i] = answer(job) })
		}
		group.Wait()
		must(0, out.Encode(replies))
	}
}

func answer(job command) map[string]any {
	value, err := run(context.Background(), job)
	if err == nil {
		return map[string]any{"value": value}
	}
	name := code.Code(status.Code(err)).String()
	if rowError := new(widedeep.RowError); errors.As(err, &rowError) {
		name = "ROW"
	}
	return map[string]any{"code": name, "message": err.Error()}
}

func run(ctx context.Context, job command) (any, error) {
	rows := each(job.Rows, func(row map[string]any) widedeep.Row {
		native := widedeep.Row{}
		for name, cell := range row {
			native[name] = nativeValue(cell)
		}
		return native
	})
	switch job.Op {
	case "connect":
		return nil, connect(job)
	case "encode":
		return encode(job, rows)
	case "predict":
		return describe(client.Predict(ctx, rows))
	case "rank":
		return describe(client.Rank(ctx, nativeValue(job.Context), rows))
	case "recommend":
		best, err := client.Recommend(ctx, nativeValue(job.Context), job.K, nativeValue(job.Exclude))
		if err != nil {
			return nil, err
		}
		return map[string]any{"version": best.Version, "items": best.Items, "scores": best.Scores}, nil
	case "labels":
		schema := must(client.Schema(ctx))
		labels := each(schema.Labels, func(label widedeep.Label) any {
			return []any{schema.OutputName(label.Name, "logits"), label.Task, append([]string{}, label.Classes...)}
		})
		return []any{labels, schema.Context}, nil
	case "examples":
		return describe(client.PredictExamples(ctx, each(job.Examples, unhex)))
	case "tensors":
		inputs := map[string]widedeep.Tensor{}
		for name, input := range job.Inputs {
			inputs[name] = nativeTensor(input)
		}
		return describe(client.PredictTensors(ctx, job.Signature, inputs))
	case "classes":
		schema, err := client.Schema(ctx)
		if schema == nil {
			return nil, err
		}
		return schema.Classes, nil
	case "status":
		versions, err := client.Status(ctx)
		return each(versions, func(v widedeep.VersionStatus) any { return []any{v.Version, v.State, v.Error} }), err
	}
	ctx, cancel := context.WithTimeout(ctx, job.limit())
	defer cancel()
	return nil, client.WaitUntilReady(ctx)
}

func (job command) limit() time.Duration {
	return time.Duration(job.Timeout * float64(time.Second))
}

func connect(job command) (err error) {
	options := widedeep.Options{Version: job.Version, Label: job.Label, Signature: job.Signature, Timeout: job.limit(), BatchSize: job.BatchSize, AllowSimilarKeys: job.AllowSimilarKeys}
	if job.CA != "" {
		options.TLS = &tls.Config{RootCAs: x509.NewCertPool()}
		options.TLS.RootCAs.AppendCertsFromPEM(must(os.ReadFile(job.CA)))
	}
	if job.Cert != "" {
		options.TLS.Certificates = []tls.Certificate{must(tls.LoadX509KeyPair(job.Cert, job.Key))}
	}
	if client != nil {
		client.Close()
	}
	client, err = widedeep.NewClient(job.Target, job.Model, options)
	return err
}

func encode(job command, rows []widedeep.Row) (_ any, err error) {
	var schema *widedeep.Schema
	if job.Schema != "" {
		if schema, err = widedeep.ParseSchema([]byte(job.Schema)); err != nil {
			return nil, err
		}
	}
	examples, err := schema.Encode(rows)
	if err == nil && job.Path != "" {
		file := must(os.Create(job.Path))
		return nil, errors.Join(widedeep.NewRecordWriter(file).Write(examples...), file.Close())
	}
	return each(examples, hex.EncodeToString), err
}

func nativeValue(cell any) any {
	if list, ok := cell.([]any); ok {
		return each(list, nativeValue)
	}
	switch tagged, _ := cell.(map[string]any); {
	case tagged["object"] != nil:
		row := widedeep.Row{}
		for name, inner := range tagged["object"].(map[string]any) {
			row[name] = nativeValue(inner)
		}
		return row
	case tagged["int"] != nil:
		return integer(tagged["int"].(string))
	case tagged["float"] != nil:
		return float(tagged["float"].(string))
	case tagged["hex"] != nil:
		return unhex(tagged["hex"].(string))
	case tagged["millis"] != nil:
		return time.UnixMilli(integer(tagged["millis"].(string)))
	}
	return cell
}

func nativeTensor(input tensor) widedeep.Tensor {
	native := widedeep.Tensor{Shape: input.Shape, Values: input.Values}
	switch input.Type {
	case "float32":
		native.Values = each(input.Values, func(text string) float32 { return float32(float(text)) })
	case "float64":
		native.Values = each(input.Values, float)
	case "int32":
		native.Values = each(input.Values, func(text string) int32 { return int32(integer(text)) })
	case "int64":
		native.Values = each(input.Values, integer)
	case "bool":
		native.Values = each(input.Values, func(text string) bool { return text == "true" })
	}
	return native
}

func describe(result *widedeep.Result, err error) (any, error) {
	if err != nil {
		return nil, err
	}
	outputs := map[string]tensor{}
	for name, output := range result.Outputs {
		values := []string{}
		for _, value := range reflect.ValueOf(output.Values).Seq2() {
			values = append(values, fmt.Sprint(value))
		}
		outputs[name] = tensor{reflect.TypeOf(output.Values).Elem().Name(), output.Shape, values}
	}
	return map[string]any{"version": result.Version, "outputs": outputs, "examples": each(result.Examples, hex.EncodeToString)}, nil
}

func integer(text string) int64 { return must(strconv.ParseInt(text, 10, 64)) }
func float(text string) float64 { return must(strconv.ParseFloat(text, 64)) }
func unhex(text string) []byte  { return must(hex.DecodeString(text)) }

func each[From, To any](items []From, convert func(From) To) []To {
	converted := []To{}
	for _, item := range items {
		converted = append(converted, convert(item))
	}
	return converted
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}
